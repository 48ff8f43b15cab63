//! The examples that change the algorithm, through the public API alone.
#![allow(dead_code, reason = "their `main` is not called")]

#[path = "../../../../examples/examples/own_estimator.rs"]
mod own_estimator;
#[path = "../../../../examples/examples/own_loop.rs"]
mod own_loop;
#[path = "../../../../examples/examples/own_loss.rs"]
mod own_loss;

use crate::Desk;

#[test]
#[ignore = "trains for a minute"]
fn a_loss_an_estimator_and_a_loop_of_one_s_own_each_learn() {
    for train in [own_loss::train, own_estimator::train, own_loop::train] {
        let result = &train(&Desk::new().path("run")).unwrap().validation["sokoban"];
        println!("{result}");
        assert!(
            result.success > 0.15 + result.before.unwrap().max(result.random.unwrap()),
            "{result}"
        );
    }
}
