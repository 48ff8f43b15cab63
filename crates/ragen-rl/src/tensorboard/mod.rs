//! The tensorboard.
