//! Settles a market with the `fedmark` library: the one named on the command line, or the sample.

use fedmark::{Error, Market};

fn main() -> Result<(), Error> {
    let market = match std::env::args_os().nth(1) {
        Some(file) => Market::open(file, &[])?,
        None => Market::sample(&["budget=500.00"])?,
    };
    let settlement = market.settle()?;
    for client in &settlement.clients {
        println!("{:16} {:7.4} {:>8}  {}", client.id, client.value, client.payment, client.outcome);
    }
    println!("paid {} of {} {}", settlement.paid, settlement.budget, settlement.currency);
    Ok(())
}
