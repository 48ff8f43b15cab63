//! The bodies and the header that client and server exchange.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::log::Checkpoint;
use crate::protocol::{Handover, Manifest, Payload, Revaluation, Verdict};
use crate::types::{
    Check, Digest, Message, PublicKey, SecretKey, Signature, Signed, fault, require,
};

/// How far a signed read's time may lie from the server's.
const MAX_SKEW_SECONDS: u64 = 300;

/// The ledger as it stands.
#[derive(Serialize, Deserialize, ToSchema)]
pub(super) struct Head {
    /// A C2SP signed note.
    #[schema(value_type = String)]
    pub(super) checkpoint: Checkpoint,
    /// The operator's first key.
    pub(super) operator: PublicKey,
    /// Each change of that key, in turn. The last key signs the checkpoint.
    pub(super) handovers: Vec<Handover>,
    pub(super) rounds: usize,
    /// Whether the last round is settled.
    pub(super) settled: bool,
    /// The most bytes that a request's body may have.
    pub(super) max_bytes: usize,
}

/// A manifest, and what it commits to.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Submission {
    pub(super) manifest: Signed<Manifest>,
    pub(super) payload: Payload,
}

/// A verdict, and the terms whose hash it signs: pairs of a seller's name and its terms.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Judged {
    pub(super) verdict: Signed<Verdict>,
    pub(super) revaluation: Option<Revaluation>,
}

/// What is signed to read something that is not public.
#[derive(Serialize)]
pub(super) struct Read<'a> {
    /// The ledger's name.
    pub(super) origin: &'a str,
    /// From `/v1`.
    pub(super) path: &'a str,
    pub(super) time: u64,
}

impl Message for Read<'_> {
    const PURPOSE: &'static str = "read";
}

impl Read<'_> {
    /// The value of the `Authorization` header.
    pub(super) fn sign(self, key: &SecretKey) -> String {
        let Signed { body, key, signature } = key.sign(self);
        format!("Fedmark {key}.{}.{}", body.time, hex::encode(signature.0))
    }

    /// The key that signed `header` for this read, at about this time.
    pub(super) fn reader(self, header: &str) -> Check<PublicKey> {
        let parse = || {
            let mut parts = header.strip_prefix("Fedmark ")?.splitn(3, '.');
            let key = PublicKey(Digest(hex::FromHex::from_hex(parts.next()?).ok()?));
            let body = Read { time: parts.next()?.parse().ok()?, ..self };
            let signature = hex::FromHex::from_hex(parts.next()?).ok()?;
            Some(Signed { body, key, signature: Signature(signature) })
        };
        let unsigned = || {
            fault!(
                Forged,
                "this request must be signed: `Authorization: Fedmark KEY.TIME.SIGNATURE`"
            )
        };
        let signed = parse().filter(Signed::is_authentic).ok_or_else(unsigned)?;
        let skew = signed.body.time.abs_diff(self.time);
        require!(
            skew <= MAX_SKEW_SECONDS,
            Forged,
            "the signature is {skew} s off; check the clock"
        );
        Ok(signed.key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::FaultKind;

    #[test]
    fn a_read_is_signed_for_one_ledger_one_path_and_five_minutes() {
        let key = SecretKey::generate();
        let read = |origin, path, time| Read { origin, path, time };
        let header = read("a", "/v1/log", 1000).sign(&key);
        assert_eq!(read("a", "/v1/log", 1300).reader(&header), Ok(key.public()));
        let late = read("a", "/v1/log", 1301);
        for other in [read("b", "/v1/log", 1000), read("a", "/v1/x", 1000), late] {
            assert_eq!(other.reader(&header).unwrap_err().kind, FaultKind::Forged);
        }
    }
}
