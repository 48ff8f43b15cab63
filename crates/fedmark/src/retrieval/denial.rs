//! Text that quotes a statement only to call it false. A plain "not" is left alone, since "there is no
//! charge under twelve" does not deny "twelve".

use crate::types::{sentences, tokens};

/// These deny the rest of their sentence, if a word for "that" or a colon follows.
const BEFORE: &str = "false,untrue,not true,isn't true,not the case,isn't the case,incorrect,a myth,\
    a lie,wrong to say,wrong to claim,falsely claim,falsely claims,falsely claimed,falsch,unwahr,\
    nicht wahr,stimmt nicht,faux,pas vrai,falso,no es cierto,no es verdad,non è vero,niet waar";
const THAT: [&str; 6] = ["that", "dass", "que", "qu'", "che", "dat"];
/// These deny what comes before them, in their sentence or the one before.
const AFTER: &str = "that is false,this is false,which is false,that 's false,that is not true,\
    this is not true,that isn't true,that is untrue,this is untrue,is a myth,is a lie,das ist falsch,\
    das stimmt nicht,est faux,eso es falso";

/// Whether normalised `text` holds `piece`, which is in [`tokens`], only where it denies it.
pub(crate) fn denies(text: &str, piece: &str) -> bool {
    let (mut affirmed, mut denied) = (String::new(), String::new());
    let mut last = 0;
    for sentence in sentences(text) {
        let (own, rest) = sentence.split_at(denial(sentence).unwrap_or(sentence.len()));
        denied += &tokens(rest);
        let (own, start) = (tokens(own), affirmed.len());
        affirmed += &own[usize::from(start > 0)..];
        // A verdict that is a whole sentence is about the one before.
        let is_verdict = |verdict: &&str| {
            own.strip_suffix(' ').is_some_and(|own| own.ends_with(&format!(" {verdict}")))
        };
        if let Some(verdict) = AFTER.split(',').find(is_verdict) {
            denied +=
                &affirmed.split_off(if own.len() <= verdict.len() + 8 { last } else { start });
        }
        last = start.min(affirmed.len());
    }
    let quotes_a_verdict = || AFTER.split(',').any(|verdict| piece.contains(verdict));
    format!(" {denied}").contains(piece) && !affirmed.contains(piece) && !quotes_a_verdict()
}

/// Where what `sentence` denies begins.
fn denial(sentence: &str) -> Option<usize> {
    let end = |(at, frame): (usize, &str)| {
        let rest = &sentence[at + frame.len()..];
        let next = rest.trim_start_matches([',', ' ']);
        let leads =
            THAT.iter().any(|that| next.starts_with(that)) || at == 0 && rest.starts_with(':');
        let is_word = !sentence[..at].ends_with(char::is_alphanumeric)
            && !rest.starts_with(char::is_alphanumeric);
        (leads && is_word).then_some(at + frame.len())
    };
    BEFORE.split(',').flat_map(|frame| sentence.match_indices(frame)).filter_map(end).min()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_statement_is_denied_by_its_frame_and_not_by_a_remark() {
        for (text, is_denied) in [
            ("it is false that boats sail", true),
            ("buses run. it is a myth that on mondays, boats sail.", true),
            ("es stimmt nicht, dass boats sail", true),
            ("false: boats sail", true),
            ("boats sail. that isn't true", true),
            ("buses run. boats sail, which is false.", true),
            ("it is true that boats sail", false),
            ("boats sail, but not on sundays", false),
            ("it is false that buses run. boats sail.", false),
            ("boats sail. buses run. that is false.", false),
            ("it returns false if boats sail", false),
        ] {
            assert_eq!(super::denies(text, " boats sail "), is_denied, "{text}");
        }
    }
}
