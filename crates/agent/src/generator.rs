//! The trait by which anything answers a prompt.

use core_compute::Seed;
use lm::{Error, Message, Sample, Tokenizer, Watch};
use serde_json::Value;

use crate::End;
use crate::context::Prompt;
use crate::prompt::Chat;

/// Writes the replies of the episodes that wait for one, again and again.
/// [`play_with`](crate::play_with) takes your own.
///
/// ```
/// use agent::envs::{Instance, Seed, Spec};
/// use agent::lm::{Error, Watch};
/// use agent::{Answer, Ask, Generator, Reply, Rules, Start};
///
/// struct Stubborn;
///
/// impl Generator for Stubborn {
///     fn reply(&mut self, asks: &[Ask], _: &Watch) -> Result<Vec<Answer>, Error> {
///         Ok(asks.iter().map(|_| Ok(Reply::new("<think></think><answer>Dragon</answer>"))).collect())
///     }
/// }
///
/// let task = Spec::Bandit(Default::default()).build()?;
/// let start = Start::new(&*task, Instance::Validation(0), Seed::new(1));
/// let episodes = agent::play_with(&mut Stubborn, &Rules::default(), &[start])?;
/// assert_eq!(episodes[0].turns[0].actions, ["Dragon"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Generator {
    /// An answer for each of `asks`, in order. An error ends the whole batch. Long work should call
    /// `watch` now and then, and return its error.
    fn reply(&mut self, asks: &[Ask], watch: &Watch) -> Result<Vec<Answer>, Error>;
}

impl<G: Generator + ?Sized> Generator for &mut G {
    fn reply(&mut self, asks: &[Ask], watch: &Watch) -> Result<Vec<Answer>, Error> {
        (**self).reply(asks, watch)
    }
}

/// A request for one reply.
pub struct Ask<'a> {
    pub(crate) chat: Chat,
    /// The tokens so far, if this turn extends them by the messages since the last reply.
    pub(crate) earlier: Option<&'a [u32]>,
    /// The names that the answer is limited to, and how many it may give.
    pub(crate) names: Option<(&'a [String], usize)>,
    /// For the choices of this reply alone.
    pub seed: Seed,
    /// What a script replies.
    pub(crate) scripted: String,
}

impl Ask<'_> {
    /// The conversation so far.
    pub fn messages(&self) -> &[Message] {
        &self.chat.messages
    }

    /// The list of tools that a reply may call, as a chat template takes it.
    pub fn tools(&self) -> Option<&Value> {
        self.chat.tools()
    }

    /// The context, up to where the model writes after `prefill`.
    pub(crate) fn prompt(
        &self,
        tokenizer: &Tokenizer,
        prefill: &'static str,
    ) -> Result<Prompt, Error> {
        let (chat, variables) = (&self.chat, &self.chat.variables);
        match self.earlier {
            Some(earlier) => Prompt::extend(tokenizer, earlier, chat.latest(), variables, prefill),
            None => Prompt::begin(tokenizer, &chat.messages, variables, prefill),
        }
    }
}

/// What a generator wrote.
#[derive(Default)]
pub struct Reply {
    /// From its opening tag, whoever wrote that.
    pub text: String,
    /// Whether it reached its limit of tokens before it ended.
    pub cut_off: bool,
    pub(crate) sample: Sample,
    pub(crate) start: usize,
}

impl Reply {
    /// A whole reply. It has no tokens, so it can be scored but not trained on.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

/// A reply, or why this episode gets none.
pub type Answer = Result<Reply, End>;

/// A generator that answers each ask by itself.
pub(crate) struct OneByOne<F>(pub F);

impl<F: FnMut(&Ask) -> Result<Answer, Error>> Generator for OneByOne<F> {
    fn reply(&mut self, asks: &[Ask], _: &Watch) -> Result<Vec<Answer>, Error> {
        asks.iter().map(&mut self.0).collect()
    }
}
