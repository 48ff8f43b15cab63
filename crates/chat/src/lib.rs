//! Chat messages, and the one reading of a model's reply: what is thought, what is answer and what
//! is a tool call. Sampled and served models are read alike.
//!
//! ```
//! use chat::Reply;
//!
//! let reply = Reply::read("<think>Is it 17?</think> 18");
//! assert_eq!((reply.thought.as_deref(), &*reply.answer), (Some("Is it 17?"), "18"));
//!
//! // Some chat templates open the thought for the model. This one was never closed.
//! let opening = chat::open_thought("<|im_start|>assistant\n<think>\n").unwrap();
//! assert_eq!(Reply::read(&format!("{opening}maybe 18")).answer, "");
//! ```

pub mod calls;
mod message;
mod reply;

pub use message::Message;
pub use reply::{
    Reply, THINK, THINK_END, leading_thought, open_thought, thought_closing, thought_marks,
};
