//! Short programs that use one crate each.

/// The programs in the manual's library pages, as doctests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../docs/libraries/agent.md")]
    mod agent {}
    #[doc = include_str!("../../docs/libraries/chat.md")]
    mod chat {}
    #[doc = include_str!("../../docs/libraries/core-compute.md")]
    mod core_compute {}
    #[doc = include_str!("../../docs/libraries/documents.md")]
    mod documents {}
    #[doc = include_str!("../../docs/libraries/endpoint.md")]
    mod endpoint {}
    #[doc = include_str!("../../docs/libraries/envs.md")]
    mod envs {}
    #[doc = include_str!("../../docs/libraries/fedmark.md")]
    mod fedmark {}
    #[doc = include_str!("../../docs/libraries/files.md")]
    mod files {}
    #[doc = include_str!("../../docs/libraries/gateway.md")]
    mod gateway {}
    #[doc = include_str!("../../docs/libraries/lm.md")]
    mod lm {}
    #[doc = include_str!("../../docs/libraries/ragen-rl.md")]
    mod ragen_rl {}
    #[doc = include_str!("../../docs/libraries/shapley.md")]
    mod shapley {}
}
