//! A policy playing environments: transcripts, the reply parser and rollouts.
