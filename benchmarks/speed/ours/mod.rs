//! Our side, as `peers/side.py` is the peers'.

mod kernels;
mod models;

use std::time::Instant;
use std::{fs, io};

use core_compute::{Device, DeviceChoice};

use crate::Result;
use crate::rows::Work;
use crate::side::{Greeting, Order, Round};

pub(crate) fn serve(order: &Order) -> Result<()> {
    let device = &order.device.parse::<DeviceChoice>()?.open()?;
    match order.work {
        Work::LogProb { rows, vocabulary } => kernels::log_prob(order, device, [rows, vocabulary]),
        Work::FromHidden { rows, vocabulary, width } => {
            kernels::from_hidden(order, device, [rows, vocabulary, width])
        }
        Work::Gae { rows, len } => kernels::gae(order, device, [rows, len]),
        Work::Marginals { players, .. } => kernels::marginals(order, device, players),
        Work::Knn { rows, width, .. } => kernels::knn(order, device, [rows, width]),
        Work::Decode { prompt, tokens, .. } => models::decode(order, device, prompt, tokens),
        Work::SingleTurn { .. } | Work::Sokoban { .. } => models::step(order, device),
    }
}

/// Greets, and then answers each line of input with a round.
fn answer(check: Vec<f64>, mut round: impl FnMut() -> Result<Round>) -> Result<()> {
    let name = format!("Starmark {}", env!("CARGO_PKG_VERSION"));
    println!("{}", serde_json::to_string(&Greeting { name, check })?);
    for line in io::stdin().lines() {
        line?;
        println!("{}", serde_json::to_string(&round()?)?);
    }
    Ok(())
}

/// `needs`, with the time of `work` and of the device's queue.
fn timed<T>(device: &Device, needs: &Round, work: impl FnOnce() -> Result<T>) -> Result<Round> {
    let start = Instant::now();
    let _result = work()?;
    device.tensors().sync()?;
    let seconds = start.elapsed().as_secs_f64();
    Ok(Round { seconds, peak_bytes: peak_bytes().filter(|_| device.is_cpu()), ..needs.clone() })
}

/// Known on Linux only.
fn peak_bytes() -> Option<f64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.split_once("VmHWM:")?.1.split_whitespace().next()?;
    Some(kib.parse::<f64>().ok()? * 1024.0)
}
