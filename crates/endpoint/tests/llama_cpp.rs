//! The client against llama.cpp's own server.

use chat::{Message, Reply};
use endpoint::{Client, Endpoint, Error, Request};
use test_support::{LlamaServer, Thought};

const QUESTION: &str = "What is the capital of France?";
const DOUBT: &str = "The answer is \"Lyon\", or so I believe.\nLet me check.";

/// The reply as it is read, and whether it was cut off.
fn ask(server: &LlamaServer, question: &str, max_tokens: usize) -> Result<(Reply, bool), Error> {
    let mut endpoint = Endpoint::new(server.url(), "smol");
    (endpoint.top_k, endpoint.top_p) = (Some(20), Some(0.9));
    let request = Request::new(vec![Message::new("user", question)], max_tokens);
    let completion = Client::new(&endpoint)?.complete(&request)?;
    Ok((Reply::read(&completion.text), completion.cut_off))
}

#[test]
#[ignore = "needs llama-server and a model"]
fn a_plain_reply_a_cut_off_one_and_an_overflow_are_told_apart() {
    // The reply is fixed, because even a greedy one is not equally long on every machine.
    let server = LlamaServer::saying("The capital of France is Paris.", &[]);
    let (reply, cut_off) = ask(&server, QUESTION, 64).unwrap();
    assert!(reply.answer.contains("Paris") && reply.thought.is_none() && !cut_off, "{reply:?}");
    let (reply, cut_off) = ask(&server, QUESTION, 2).unwrap();
    assert!(reply.answer.is_empty() && cut_off, "{reply:?}");
    let error = ask(&server, &QUESTION.repeat(200), 8).unwrap_err();
    assert!(error.is_too_long(), "{error}");
}

#[test]
#[ignore = "needs llama-server and a model"]
fn a_thought_is_not_the_answer_wherever_the_server_puts_it() {
    for place in [Thought::Inline, Thought::Apart] {
        let server = LlamaServer::thinking(place, DOUBT, "Paris", &[]);
        let body = r#"{"messages": [{"role": "user", "content": "Well?"}], "max_tokens": 64}"#;
        let url = format!("{}/chat/completions", server.url());
        let agent = endpoint::agent(&url, std::time::Duration::from_secs(120)).unwrap();
        let raw = agent.post(&url).send(body).unwrap().body_mut().read_to_string().unwrap();
        assert_eq!(raw.contains("reasoning_content"), place == Thought::Apart, "{raw}");

        let (reply, cut_off) = ask(&server, QUESTION, 64).unwrap();
        assert_eq!(
            (reply.thought.as_deref(), &*reply.answer, cut_off),
            (Some(DOUBT), "Paris", false)
        );
        let (reply, cut_off) = ask(&server, QUESTION, 6).unwrap();
        assert!(reply.answer.is_empty() && cut_off, "{reply:?}");
        assert!(reply.thought.is_some_and(|it| !it.is_empty() && DOUBT.starts_with(&it)));
    }
}
