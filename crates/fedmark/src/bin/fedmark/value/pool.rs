//! Shares coalitions among the workers, and checks every answer before it counts.

use std::ops::Range;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use files::cli::Failure;
use serde::Deserialize;
use serde_json::{Value, json};

use super::worker::{Event, Worker};

/// A coalition: player `i` is bit `i % 64` of word `i / 64`.
pub(super) type Mask = Vec<u64>;

/// Requests are sized to take about this long, which bounds the work that a kill loses.
pub(super) const REQUEST_TIME: Duration = Duration::from_secs(20);
/// How long a command may take to leave once its input or output has ended.
const GRACE: Duration = Duration::from_secs(5);
/// An answer left over may still be in the making, so it is awaited for this many slowest requests.
const LEFTOVER_PATIENCE: u32 = 3;

fn members(mask: &[u64]) -> Vec<usize> {
    (0..64 * mask.len()).filter(|player| mask[player / 64] >> (player % 64) & 1 == 1).collect()
}

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) workers: usize,
    /// Coalitions in one request.
    pub(super) batch: usize,
    /// For one answer.
    pub(super) timeout: Duration,
}

pub(super) struct Pool {
    workers: Vec<Worker>,
    events: Receiver<Event>,
    limits: Limits,
    /// From the latest answer.
    time_per_call: Option<Duration>,
    slowest_request: Duration,
    /// What each worker was last taken to answer.
    answered: Vec<Vec<Mask>>,
    out_of_step: bool,
}

struct Request {
    rows: Range<usize>,
    sent: Instant,
}

impl Pool {
    pub(super) fn start(command: &str, limits: Limits) -> Result<Self, Failure> {
        let (sender, events) = mpsc::sync_channel(limits.workers);
        let first = ranks::place().rank * limits.workers;
        let workers = (0..limits.workers)
            .map(|number| Worker::start(command, (first, number), sender.clone()));
        let workers = workers.collect::<Result<_, _>>();
        let workers = workers
            .map_err(|error| Failure::other(format!("cannot start the command: {error}")))?;
        Ok(Self {
            workers,
            events,
            limits,
            time_per_call: None,
            slowest_request: Duration::ZERO,
            answered: vec![Vec::new(); limits.workers],
            out_of_step: false,
        })
    }

    /// Whether a failure showed that earlier answers may belong to other requests.
    pub(super) fn is_out_of_step(&self) -> bool {
        self.out_of_step
    }

    /// Evaluates `masks`, and hands each good answer to `keep` as it arrives. After a failure
    /// nothing more is sent, but answers under way are still awaited and kept.
    pub(super) fn evaluate(
        &mut self,
        masks: &[Mask],
        mut keep: impl FnMut(&[Mask], &[f64]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let mut busy: Vec<Option<Request>> = self.workers.iter().map(|_| None).collect();
        let (mut next, mut failure) = (0, None);
        loop {
            for (worker, request) in self.workers.iter().zip(&mut busy) {
                if request.is_none() && next < masks.len() && failure.is_none() {
                    let rows = next..next + self.request_size(masks.len() - next);
                    let coalitions: Vec<_> =
                        masks[rows.clone()].iter().map(|mask| members(mask)).collect();
                    worker.send(json!({ "coalitions": coalitions }).to_string());
                    next = rows.end;
                    *request = Some(Request { rows, sent: Instant::now() });
                }
            }
            let waiting = busy
                .iter()
                .enumerate()
                .filter_map(|(n, request)| Some((request.as_ref()?.sent, n)));
            let Some((sent, slowest)) = waiting.min() else { return failure.map_or(Ok(()), Err) };

            let event =
                self.events.recv_timeout(self.limits.timeout.saturating_sub(sent.elapsed()));
            let number = event.as_ref().map_or(slowest, |&(number, _)| number);
            let outcome = match (event, busy[number].take()) {
                (Ok((_, Some(line))), Some(Request { rows, sent })) => {
                    self.time_per_call = Some(sent.elapsed() / rows.len() as u32);
                    self.slowest_request = self.slowest_request.max(sent.elapsed());
                    let asked = &masks[rows];
                    let before = std::mem::replace(&mut self.answered[number], asked.to_vec());
                    let answer = utilities(&line, asked);
                    // A count that fits only the request before is a late answer to that one.
                    self.out_of_step |= answer.is_err() && utilities(&line, &before).is_ok();
                    answer.and_then(|utilities| keep(asked, &utilities))
                }
                (Ok((_, Some(line))), None) => Err(self.unasked(&line)),
                (Ok((_, None)), _) => Err(self.death(number)),
                (Err(_), _) => Err(self.silence()),
            };
            if let Err(error) = outcome {
                self.workers[number].kill();
                failure.get_or_insert(error);
            }
        }
    }

    /// One coalition until the command's speed is known, and never more than a fair share.
    fn request_size(&self, remaining: usize) -> usize {
        let time = REQUEST_TIME.min(self.limits.timeout / 4);
        let in_time = self.time_per_call.map_or(1, |each| time.div_duration_f64(each) as usize);
        in_time.clamp(1, self.limits.batch).min(remaining.div_ceil(self.workers.len()))
    }

    fn death(&mut self, number: usize) -> Failure {
        let status = self.workers[number].wait_until(Instant::now() + GRACE);
        let how =
            status.map_or("closed its output".to_owned(), |status| format!("ended ({status})"));
        match status.and_then(|status| status.code()) {
            // The shell's codes for a program that cannot be found or run.
            Some(126 | 127) => {
                Failure::input(format!("the command {how}; check its name and path"))
            }
            _ => Failure::other(format!(
                "the command {how} before the work was done; it must answer every line until its input ends"
            )),
        }
    }

    fn silence(&self) -> Failure {
        Failure::other(format!(
            "the command timed out: no answer in {} s; make it end each answer with a newline and \
             flush it, or raise --timeout",
            self.limits.timeout.as_secs_f64()
        ))
    }

    fn unasked(&mut self, line: &str) -> Failure {
        self.out_of_step |= is_answer(line);
        Failure::other(format!(
            "the command printed {} unasked; it must print exactly one line for each line it reads",
            excerpt(line)
        ))
    }

    /// Lets the commands leave. An answer left over shows that the earlier ones were out of step.
    pub(super) fn finish(&mut self) -> Result<(), Failure> {
        self.workers.iter_mut().for_each(Worker::close);
        let patience = (LEFTOVER_PATIENCE * self.slowest_request).min(self.limits.timeout);
        let deadline = Instant::now() + GRACE + patience;
        // The channel closes, and the wait ends, once every worker's output has ended.
        while let Some(left) = deadline.checked_duration_since(Instant::now())
            && let Ok((_, line)) = self.events.recv_timeout(left)
        {
            if let Some(line) = line.filter(|line| is_answer(line)) {
                return Err(self.unasked(&line));
            }
        }
        for worker in &mut self.workers {
            worker.wait_until(deadline);
        }
        Ok(())
    }
}

/// The finite utilities in `line`, one for each coalition that was `asked`.
fn utilities(line: &str, asked: &[Mask]) -> Result<Vec<f64>, Failure> {
    #[derive(Deserialize)]
    struct Answer {
        utilities: Vec<Value>,
    }

    // Python writes these words although JSON lacks them. Reading them lets us name the coalition.
    let json = ["NaN", "-Infinity", "Infinity"]
        .iter()
        .fold(line.to_owned(), |json, word| json.replace(word, "null"));
    let Ok(Answer { utilities }) = serde_json::from_str(&json) else {
        return Err(Failure::other(format!(
            "the command printed {}, which is not {{\"utilities\": [numbers]}}; send anything else \
             to standard error",
            excerpt(line)
        )));
    };
    if utilities.len() != asked.len() {
        return Err(Failure::other(format!(
            "the command gave the wrong count of utilities: {} for {} coalitions; it must give one each",
            utilities.len(),
            asked.len()
        )));
    }
    let finite = |(utility, mask): (&Value, &Mask)| {
        utility.as_f64().ok_or_else(|| not_a_number(utility, mask))
    };
    utilities.iter().zip(asked).map(finite).collect()
}

fn not_a_number(utility: &Value, mask: &[u64]) -> Failure {
    let answer = match utility {
        Value::Null => "NaN, infinity or null".to_owned(),
        other => excerpt(&other.to_string()),
    };
    let or_else = if members(mask).is_empty() { ", or give --empty-value" } else { "" };
    Failure::other(format!(
        "the command answered {answer} for the coalition {}; make every utility a finite number{or_else}",
        describe(mask)
    ))
}

fn is_answer(line: &str) -> bool {
    line.contains("\"utilities\"")
}

/// A coalition's members, for a message.
pub(super) fn describe(mask: &[u64]) -> String {
    excerpt(&format!("{:?}", members(mask)))
}

fn excerpt(text: &str) -> String {
    format!("`{}`", files::one_line(text, 100))
}
