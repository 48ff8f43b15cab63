use std::io::{Cursor, Write};

use itertools::Itertools;
use proptest::prelude::*;

use super::*;

fn read(name: &str, bytes: impl AsRef<[u8]>) -> Result<Document> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), bytes).unwrap();
    Document::read(folder.path().join(name))
}

/// Each passage as `line: text`.
fn cut(name: &str, bytes: impl AsRef<[u8]>) -> Vec<String> {
    read(name, bytes)
        .unwrap()
        .passages(1000)
        .iter()
        .map(|own| format!("{}: {}", own.line, own.text))
        .collect()
}

fn docx(body: &str) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let styles = r#"<w:styles><w:style w:styleId="berschrift1"><w:name w:val="heading 1"/></w:style></w:styles>"#;
    for (name, xml) in
        [("styles", styles), ("document", &format!("<w:document>{body}</w:document>"))]
    {
        zip.start_file(format!("word/{name}.xml"), zip::write::SimpleFileOptions::default())
            .unwrap();
        zip.write_all(xml.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn deflated(bytes: &[u8]) -> Vec<u8> {
    let mut packed = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(bytes).unwrap();
    packed.finish().unwrap()
}

/// Pages that draw in Helvetica, whose streams have these `filters`. Readers rebuild the index that it lacks.
fn pdf(pages: &[impl AsRef<[u8]>], filters: &str) -> Vec<u8> {
    let kids = (1..=pages.len()).map(|page| format!("{page}0 0 R")).join(" ");
    let font = "/Resources <</Font <</F <</Type /Font /Subtype /Type1 /BaseFont /Helvetica>>>>>>";
    let mut file = format!(
        "%PDF-1.4\n1 0 obj <</Type /Catalog /Pages 2 0 R>> endobj\n2 0 obj <</Type /Pages /Kids [{kids}] /Count {}>> endobj\n",
        pages.len()
    ).into_bytes();
    for (page, stream) in (1..).zip(pages.iter().map(AsRef::as_ref)) {
        let head = format!(
            "{page}0 0 obj <</Type /Page /Parent 2 0 R /MediaBox [0 0 600 800] {font} /Contents {page}1 0 R>> endobj\n\
             {page}1 0 obj <</Length {} /Filter [{filters}]>> stream\n",
            stream.len()
        );
        file.extend([head.as_bytes(), stream, b"\nendstream endobj\n"].concat());
    }
    [&file[..], b"trailer <</Root 1 0 R>>\n%%EOF\n"].concat()
}

#[test]
fn markdown_gives_its_text_without_markup_or_front_matter() {
    let text = "---\ntitle: x\n---\nFares\n=====\n\nA [ticket](http://x) costs `4` &amp; a <kbd>smile</kbd>.\r\n\n\
                | Day | Boat |\n|---|---|\n| Monday | Tern |\n\n<div>\n<p>Dogs <b>ride</b> free.</p><!-- no -->\n</div>\n\n\
                ## Times\n\n- dawn\n- dusk\n\n---\nNoon too\n\n---\n```\n# at\n  once\n```\n";
    assert_eq!(
        cut("a.md", text),
        [
            "4: Fares\nA ticket costs 4 & a smile.\nDay Boat\nMonday Tern\nDogs ride free.",
            "17: Times\ndawn\ndusk\nNoon too\n# at\n  once",
        ]
    );
}

#[test]
fn html_gives_what_a_reader_sees_in_the_encoding_that_it_names() {
    let page = b"<meta charset=windows-1252><title>No</title><script>if (a<b) '<p>no'</script><nav><a>Home</a></nav>\n\
                 <h1>Caf\xe9<a class=headerlink>#</a></h1>\n<p hidden>No<p>Un<i>sweet</i>ened&nbsp;tea,<br>4 &euro;\n\
                 <table><tr><td>Cup<td>Pot<tr><td>4<td>9</table>\n<h2>\nHours</h2><ul><li style='display: none'>No<li>Dawn</ul>";
    assert_eq!(
        cut("a.html", page),
        ["2: Café\nUnsweetened tea, 4 €\nCup Pot\n4 9", "6: Hours\nDawn"]
    );
    let unclosed = "<p><font size=2><a name=x>Old.".repeat(2000);
    assert_eq!(read("a.html", unclosed).unwrap().0.len(), 2000);
}

#[test]
fn word_gives_its_text_with_the_changes_accepted() {
    let body = r#"<w:p><w:pPr><w:pStyle w:val="berschrift1"/></w:pPr><w:r><w:t>Fares</w:t></w:r></w:p>
        <w:p><w:r><w:t>Tick</w:t></w:r><w:r><w:t xml:space="preserve">ets &amp; </w:t></w:r><w:moveFrom><w:r><w:t>no</w:t></w:r></w:moveFrom>
        <w:del><w:r><w:delText>no</w:delText></w:r></w:del><w:r><w:rPr><w:vanish/></w:rPr><w:t>no</w:t></w:r>
        <w:r><w:instrText>PAGE</w:instrText></w:r><w:ins><w:r><w:t>e</w:t><w:noBreakHyphen/><w:t>passes</w:t><w:tab/><w:t>4</w:t></w:r></w:ins></w:p>
        <w:p><w:pPr><w:outlineLvl w:val="1"/></w:pPr><w:r><w:t>Times</w:t></w:r></w:p>"#;
    assert_eq!(cut("a.docx", docx(body)), ["1: Fares\nTickets & e-passes 4", "3: Times"]);
}

#[test]
fn a_pdf_gives_its_paragraphs_without_running_heads_or_broken_words() {
    let page = |number, body: &str| {
        format!("BT /F 10 Tf 50 780 Td (Harbour guide, page {number}) Tj 0 -60 Td 12 TL {body} ET")
    };
    let pages = [
        page(
            1,
            "/F 16 Tf (Fares) Tj /F 10 Tf 0 -30 Td [(A well-known tic) 20 (ket) -300 (is neces-)] TJ (sary, and a well-) ' (known dog rides) '",
        ),
        page(
            2,
            "(free of ) Tj /Span <</ActualText (charge)>> BDC (xyz) Tj EMC (.) Tj 0 -30 Td (Bring coins.) Tj",
        ),
        page(3, "/F 16 Tf (Times) Tj /F 10 Tf 0 -30 Td (At dawn.) Tj"),
    ];
    assert_eq!(
        cut("a.pdf", pdf(&pages, "")),
        [
            "1: Fares\nA well-known ticket is necessary, and a well-known dog rides free of charge.\nBring coins.",
            "3: Times\nAt dawn.",
        ]
    );
}

#[test]
fn nothing_that_a_reader_sees_is_lost_or_run_together() {
    let prices = [40, 55, 70].map(|price| format!("BT /F 10 Tf 50 780 Td (Fare: {price}) Tj 0 -60 Td (Pay) Tj 0 -12 Td (here) Tj 0 -300 Td (Thanks) Tj ET"));
    assert_eq!(cut("a.pdf", pdf(&prices, ""))[0].matches(['F', 'T']).count(), 6);
    assert_eq!(
        cut("a.md", "<div hidden>\n\nold</div>\n\n10<sup>3</sup> for ~~40~~30"),
        ["5: 10^3 for 40 30"]
    );
    let page = "<title/><script src='a.js'/><h2><a class=permalink>Why</a><button>pay?</button></h2>10<sup>3</sup> on the 1<sup>st</sup>: <del>40</del>30";
    assert_eq!(cut("a.xhtml", page), ["1: Why pay?\n10^3 on the 1st: 30"]);
}

#[test]
fn only_prose_that_breaks_off_in_its_sentences_is_wrapped() {
    let line = "the ferry leaves the northern pier at dawn and comes back\n";
    let prose = format!("Times\n-----\n\n{}at dusk.\n", line.repeat(3));
    assert!(
        is_wrapped(&prose)
            && !is_wrapped(&line.repeat(9))
            && !is_wrapped(&prose.replace("back", "back."))
    );
    assert_eq!(read("a.txt", prose).unwrap().passages(1000)[0].section, "Times");
}

#[test]
fn a_file_that_cannot_be_read_is_refused_with_its_cause() {
    let bomb = deflated(&deflated(&vec![b' '; 600 << 20]));
    for (name, bytes, cause) in [
        ("a.pdf", b"<html>".to_vec(), "is not a PDF"),
        ("a.pdf", pdf(&["0 0 9 9 re f"], ""), "may be a scan"),
        ("a.docx", b"\xd0\xcf\x11\xe0".to_vec(), "has a password"),
        ("a.docx", docx(&"<w:tbl>".repeat(600)), "nested more than 512"),
        ("a.docx", docx("<w:p>"), "damaged"),
        ("a.html", "<div>".repeat(100_000).into(), "nested more than 512"),
        ("a.html", b"<p>Caf\xe9".to_vec(), "not UTF-8"),
        ("a.md", ">".repeat(100_000).into(), "nested more than 512"),
        ("a.md", vec![b'a'; 65 << 20], "limit of 64 MiB"),
        ("a.md", vec![b'>'; 20 << 20], "nested"),
        ("a.rtf", br"{\rtf1 Text}".to_vec(), "save it as .docx"),
    ]
    .into_iter()
    .chain(
        cfg!(target_os = "linux")
            .then(|| ("a.pdf", pdf(&[bomb], "/FlateDecode /FlateDecode"), "over 512 MiB")),
    ) {
        let error = read(name, bytes).unwrap_err();
        assert!(error.is_input() && error.to_string().contains(cause), "{error}");
    }
}

proptest! {
    #[test]
    fn passages_hold_every_word_once_and_fit_their_size(
        blocks in prop::collection::vec(("[A-Zé東]?[a-z?]{1,9}(\\.? [A-Za-z]{1,9}){0,40}", prop::bool::weighted(0.2)), 0..12), size in 12..200_usize,
    ) {
        let block = |((text, is_heading), line)| Block { text, line, is_heading };
        let document = Document(blocks.into_iter().zip(1..).map(block).collect());
        let passages = document.passages(size);
        let words = passages.iter().flat_map(|own| own.text.split_whitespace());
        prop_assert!(words.eq(document.0.iter().flat_map(|own| own.text.split_whitespace())));
        prop_assert!(passages.iter().all(|own| own.text.chars().count() <= size));
    }

    #[test]
    fn no_mix_of_markup_panics(text in "(<[a-z/!?]{0,3}|[ >\n*#`|=-]|<p>|<h1>|</td>|&#x?[0-9]{0,9};|é){0,40}") {
        for blocks in [markdown::read(&text), html::read(text.as_bytes()), plain::read(&text)] {
            prop_assert!(blocks.unwrap().iter().all(|block| !block.text.is_empty()));
        }
    }
}
