//! Both ends of the protocol, sent damaged messages.

use std::sync::Arc;

use proptest::prelude::*;
use serde_json::json;
use test_support::mutated;
use tungstenite::Message;

use super::session::Session;
use super::{Settings, build};
use crate::{Instance, Seed, Spec};

const REQUESTS: [&str; 4] = [
    r#"{"type": "reset", "data": {"seed": 3, "luck": 1, "split": "train", "episode_id": "a"}}"#,
    r#"{"type": "reset", "data": {"seed": 3, "split": "validation"}}"#,
    r#"{"type": "step", "data": {"action": "Up"}}"#,
    r#"{"type": "state"}"#,
];
const REPLIES: [&str; 3] = [
    r#"{"type": "observation", "data": {"observation": {"text": "a", "metadata": {"n": 3}}, "reward": 0.5, "done": true}}"#,
    r#"{"type": "observation", "data": {"observation": {"tool_name": "t", "result": {"content": [{"text": "1"}]}}, "reward": null}}"#,
    r#"{"type": "error", "data": {"code": "VALIDATION_ERROR", "errors": [{"loc": ["action"], "msg": "no"}], "max_sessions": 1}}"#,
];

proptest! {
    #[test]
    fn fuzz_requests(requests in prop::collection::vec(mutated(&REQUESTS), 1..8)) {
        let task = Spec::FrozenLake(Default::default()).build().unwrap();
        let mut session = Session::new(Arc::from(task), Arc::default());
        for request in [REQUESTS[0]].into_iter().chain(requests.iter().map(String::as_str)) {
            let reply = session.answer(request.as_bytes()).unwrap();
            prop_assert!(["observation", "state", "error"].iter().any(|kind| reply["type"] == *kind));
        }
    }

    #[test]
    fn fuzz_replies(reply in mutated(&REPLIES)) {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let opening = json!({"type": "observation", "data": {"observation": {"text": "."}}});
        let server = std::thread::spawn(move || {
            let mut socket = tungstenite::accept(listener.accept().unwrap().0).unwrap();
            for text in [opening.to_string(), reply] {
                socket.read().unwrap();
                socket.send(Message::text(text)).unwrap();
            }
            _ = socket.read();
        });
        let metric_fields = vec!["metadata.n".into()];
        let task = build(&Settings { url, metric_fields, ..Settings::default() }).unwrap();
        let mut env = task.start(Instance::Validation(0), Seed::new(0)).unwrap();
        match env.step("go") {
            Ok(step) => prop_assert!(step.reward.is_finite() && (step.done || !step.success)),
            Err(error) => prop_assert!(!error.to_string().contains(char::is_control), "{error}"),
        }
        drop(env);
        server.join().unwrap();
    }
}
