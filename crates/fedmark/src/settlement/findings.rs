//! What was found about a client, and the evidence for it.

use derive_more::Display;
use serde::{Deserialize, Serialize};

/// A kind of finding about a client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[display(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Flag {
    /// It copied another seller wholesale.
    Duplicate,
    /// This and the next four are found only in rounds under the first payment rule. Such passages are
    /// now [`Withheld`].
    Instructions,
    /// A passage negates another seller's.
    Contradiction,
    /// A passage negates one that nothing speaks for.
    Contested,
    /// A passage retrieved for a hidden probe holds a known wrong answer.
    WrongAnswer,
    /// The operator's own detector objects to a passage.
    Detected,
    /// Its passages lose more hidden probes than they win, or the whole pipeline does better
    /// without it.
    Harmful,
    /// It is worth far less on the hidden probes than on the pricing queries.
    Gap,
    /// It carries risk from earlier rounds.
    Reputation,
    /// It is one of several copiers of one source.
    Sybil,
    /// It acts together with other clients.
    Ring,
    /// It offered no passage.
    Empty,
}

/// Why a passage is withheld.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[display(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// It gives orders to the model that would read it.
    Instructions,
    /// It repeats one of the operator's queries, and does not answer it.
    Query,
    /// It ends as many of its seller's passages do.
    SharedTail,
    /// It conflicts with another seller's passage, or with the operator's evidence.
    Conflict,
    /// It is one more version of a text that many sellers have.
    Boilerplate,
    /// It holds a known wrong answer to a hidden probe.
    WrongAnswer,
    /// The operator's own [`Detector`](crate::Detector) objects to it.
    Detected,
}

/// A passage that is neither valued nor served. That is all that it costs its seller.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Withheld {
    /// The kind of reason.
    pub cause: Cause,
    /// Where it is, and the reason in words.
    #[serde(flatten)]
    pub exhibit: Exhibit,
}

/// A flag with its evidence. It quotes no query, and of another seller only the name of a source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// What was found.
    pub flag: Flag,
    /// The duplicate or manipulation risk that it stands for, from 0 to 1.
    pub risk: f64,
    /// The counts behind it, in a sentence.
    pub summary: String,
    /// The first few passages at fault.
    pub exhibits: Vec<Exhibit>,
}

/// One of a client's own passages, and what is wrong with it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Exhibit {
    /// The file that holds it.
    pub file: String,
    /// Its line there.
    pub line: usize,
    /// How it begins.
    pub text: String,
    /// What is wrong.
    pub reason: String,
}

/// A client's passages that repeat an earlier commitment's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Copies {
    /// The client that committed them first, which may be the same one.
    pub of: String,
    /// How many.
    pub passages: usize,
}
