//! One chat completion, from its request to its last chunk.

use std::sync::Arc;

use chat::calls::CALL_END;
use lm::{Request, Sample, Seed, Source};
use serde_json::{Value, json};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use crate::asked::{Asked, Options};
use crate::conversation::{self, Conversation, Digest};
use crate::reading::{self, Said};
use crate::refusal::Refusal;
use crate::response::{self, Head};
use crate::scheduler::{Client, Update};
use crate::server::Shared;
use crate::session::{Admission, Recorder};
use crate::{Exchange, Order};

/// Text is taken to have fewer bytes than this for each token, so that far too much is refused unread.
const TOKEN_BYTES: usize = 64;

/// The most log-probabilities in one response.
const MOST_LOGPROBS: usize = 1 << 18;

/// The chunks of a stream, or else the one whole completion.
pub(crate) type Output = UnboundedSender<Result<Value, Refusal>>;

pub(crate) struct Completion {
    pub is_stream: bool,
    streams_usage: bool,
    source: Source,
    head: Head,
    options: Options,
    seed: Seed,
    /// The prompt's length, and the thought that it has opened.
    start: usize,
    opening: &'static str,
    last_message: String,
    digest: Digest,
    admission: Option<Admission>,
    updates: UnboundedReceiver<(usize, Update)>,
}

/// How much of one reply a stream has had.
#[derive(Clone, Default)]
struct Sent {
    text: String,
    tokens: usize,
    /// In bytes.
    thought: usize,
    content: usize,
    has_begun: bool,
}

impl Completion {
    /// Checks a request, and gives the model its orders.
    pub(crate) fn begin(
        shared: &Shared,
        recorder: Option<&Arc<Recorder>>,
        body: &[u8],
    ) -> Result<Self, Refusal> {
        let (settings, shape) = (&shared.settings, shared.source.shape());
        let ignored = recorder.map_or(&[][..], |recorder| &recorder.terms.ignored);
        let mut asked = Asked::read(body, ignored, shape.vocabulary)?;
        let context = settings.context_tokens.min(shape.positions);
        let contents = asked.messages.iter().map(|message| message.content.len());
        let bytes: usize =
            contents.chain(asked.tools.iter().map(|tool| tool.to_string().len())).sum();
        if bytes / TOKEN_BYTES > context {
            return Err(Refusal::too_long(&format!("{bytes} bytes"), context));
        }
        let conversation =
            Conversation::new(shared.source.tokenizer(), &asked, &settings.template)?;
        let constraint = conversation.constraint(&asked.options, &asked.tools)?;
        let earlier = recorder.and_then(|recorder| recorder.extended(&conversation.digests));
        let prompt = conversation.prompt(earlier, constraint.is_some())?;
        let (start, options) = (prompt.tokens.len(), asked.options);
        if start >= context {
            return Err(Refusal::too_long(&start.to_string(), context));
        }
        let most = options
            .max_tokens
            .unwrap_or(usize::MAX)
            .min(settings.reply_tokens)
            .min(context - start);
        if options
            .sampling
            .alternatives
            .is_some_and(|count| options.n * most * (count + 1) > MOST_LOGPROBS)
        {
            let problem = format!(
                "a response may hold {MOST_LOGPROBS}; lower `max_tokens`, `n` or `top_logprobs`"
            );
            return Err(Refusal::invalid("logprobs", problem));
        }
        let admission =
            recorder.map(|recorder| recorder.admit(&prompt.tokens, &options)).transpose()?;
        let id = getrandom::u64().map_err(Refusal::failed)?;
        let seed = admission
            .as_ref()
            .map_or(Seed::new(options.seed.unwrap_or(id)), |admission| admission.seed);

        let mut request = Request::new(prompt.tokens, most, seed);
        (request.constraint, request.goes_on) = (constraint, options.must_call);
        (request.sample.temperature, request.sampling) =
            (options.temperature, options.sampling.clone());
        request.stop = if options.must_call { Vec::new() } else { options.stop.clone() };
        let ends_at_a_call =
            options.must_call || options.calls_once && !options.callable.is_empty();
        request.stop.extend(ends_at_a_call.then(|| CALL_END.into()));
        let (sender, updates) = mpsc::unbounded_channel();
        let order = |choice: usize| {
            let mut request = request.clone();
            request.seed = seed.at(choice as u64);
            Order {
                request,
                client: Client {
                    choice,
                    updates: sender.clone(),
                    heard: asked.stream.then_some(start),
                },
            }
        };
        (shared.submit)((0..options.n).map(order).collect());
        Ok(Self {
            is_stream: asked.stream,
            streams_usage: asked.streams_usage,
            source: shared.source.clone(),
            head: Head::new(id, asked.model.unwrap_or_else(|| settings.name.clone())),
            opening: prompt.opening,
            last_message: asked.messages.pop().unwrap_or_default().content,
            digest: conversation.digests.last().copied().unwrap_or_default(),
            options,
            seed,
            start,
            admission,
            updates,
        })
    }

    /// If the client leaves, its replies are given up, unless they are an episode's. Those are finished
    /// and recorded, so that a run does not depend on when a client left.
    pub(crate) async fn run(mut self, output: Output) {
        let is_recorded = self.admission.is_some();
        tokio::select! {
            result = self.answer(&output) => drop(result.map_err(|refusal| output.send(Err(refusal)).is_ok())),
            () = output.closed(), if !is_recorded => {}
        }
    }

    async fn answer(&mut self, output: &Output) -> Result<(), Refusal> {
        let (source, n) = (self.source.clone(), self.options.n);
        let mut decoders = Vec::from_iter((0..n).map(|_| source.tokenizer().decode_stream()));
        let mut streams = vec![Sent { text: self.opening.into(), ..Sent::default() }; n];
        let (mut choices, mut reply_tokens) = (Vec::new(), 0);
        let send = |object: Value| _ = output.send(Ok(object));
        while choices.len() < n {
            let (index, update) = self
                .updates
                .recv()
                .await
                .ok_or_else(|| Refusal::failed("the model has stopped"))?;
            let sent = &mut streams[index];
            match update {
                Update::Failed(refusal) => return Err(refusal),
                Update::Grew(tokens, targets) => {
                    // What cannot be decoded yet comes with the last chunk.
                    sent.text.extend(tokens.iter().map_while(|&token| decoders[index](token).ok()));
                    let text = std::mem::take(&mut sent.text);
                    let delta = sent.delta(&reading::read(&text, &self.options, false));
                    let logprobs = self.logprobs(self.start + sent.tokens, &tokens, &targets);
                    (sent.text, sent.tokens) = (text, sent.tokens + tokens.len());
                    if delta != json!({}) || !logprobs.is_null() {
                        let choice = json!({"index": index, "delta": delta, "logprobs": logprobs, "finish_reason": null});
                        send(self.head.chunk(Some(choice), Value::Null));
                    }
                }
                Update::Finished(sample) => {
                    reply_tokens += sample.tokens.len() - self.start;
                    choices.push((index, self.finish(index, sample, sent)?));
                    if let Some((_, last)) = choices.last_mut().filter(|_| self.is_stream) {
                        send(self.head.chunk(Some(last.take()), Value::Null));
                    }
                }
            }
        }
        choices.sort_unstable_by_key(|&(index, _)| index);
        let usage = response::usage(self.start, reply_tokens);
        if !self.is_stream {
            send(
                self.head
                    .completion(choices.into_iter().map(|(_, choice)| choice).collect(), usage),
            );
        } else if self.streams_usage {
            send(self.head.chunk(None, usage));
        }
        Ok(())
    }

    /// Records a reply, and gives its choice: whole, or as the rest of its stream.
    fn finish(&self, index: usize, mut sample: Sample, sent: &mut Sent) -> Result<Value, Refusal> {
        let (tokenizer, start) = (self.source.tokenizer(), self.start);
        let (written, has_ended) = match &sample.tokens[start..] {
            [written @ .., last] if tokenizer.is_end(*last) => (written, true),
            written => (written, !self.options.choices.is_empty()),
        };
        let text = self.opening.to_owned() + &tokenizer.decode(written)?;
        let said = reading::read(&text, &self.options, true);
        let cut_off = !(has_ended
            || said.was_stopped
            || !said.calls.is_empty() && text.trim_end().ends_with(CALL_END));
        let reason = if cut_off {
            "length"
        } else if said.calls.is_empty() {
            "stop"
        } else {
            "tool_calls"
        };
        let logprobs = self.logprobs(
            start + sent.tokens,
            &sample.tokens[start + sent.tokens..],
            &sample.targets,
        );
        let message = response::message(&said, self.seed.at(index as u64));

        if let Some(admission) = &self.admission {
            // Ids that spell a stop string say more than the client has seen, so none goes on from them.
            let echo = serde_json::from_value(message.clone()).ok().filter(|_| !said.was_stopped);
            let digest = echo.map(|echo| {
                conversation::followed_by(&self.digest, &conversation::normalised(echo))
            });
            sample.targets.iter_mut().for_each(|target| target.alternatives = Vec::new());
            let calls = said.calls.iter().map(|(name, arguments)| format!("{name} {arguments}"));
            let content = Some(said.content.trim().to_owned())
                .filter(|text| !text.is_empty() && said.calls.is_empty());
            let thought = Some(said.thought.to_owned()).filter(|thought| !thought.is_empty());
            let cut_off = cut_off
                && self.options.max_tokens.is_none_or(|own| sample.tokens.len() - start < own);
            let (asked, text, actions) =
                (self.last_message.clone(), text.clone(), calls.chain(content).collect());
            admission.record(
                index,
                Exchange { asked, text, thought, actions, cut_off, sample, start },
                digest,
            );
        }
        if !self.is_stream {
            return Ok(
                json!({"index": index, "message": message, "logprobs": logprobs, "finish_reason": reason}),
            );
        }
        let mut delta = sent.delta(&said);
        if let Some(mut calls) = message["tool_calls"].as_array().cloned() {
            calls.iter_mut().enumerate().for_each(|(index, call)| call["index"] = index.into());
            delta["tool_calls"] = calls.into();
        }
        Ok(json!({"index": index, "delta": delta, "logprobs": logprobs, "finish_reason": reason}))
    }

    fn logprobs(&self, first: usize, tokens: &[u32], targets: &[lm::Target]) -> Value {
        let asked = self.options.sampling.alternatives;
        asked.map_or(Value::Null, |_| {
            response::logprobs(self.source.tokenizer(), (first, tokens), targets)
        })
    }
}

impl Sent {
    /// What is new in `said`.
    fn delta(&mut self, said: &Said) -> Value {
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        let mut delta =
            if is_first { json!({"role": "assistant", "content": ""}) } else { json!({}) };
        for (name, text, sent) in [
            ("reasoning_content", said.thought, &mut self.thought),
            ("content", said.content, &mut self.content),
        ] {
            if let Some(new) = text.get(*sent..).filter(|new| !new.is_empty()) {
                (delta[name], *sent) = (new.into(), text.len());
            }
        }
        delta
    }
}
