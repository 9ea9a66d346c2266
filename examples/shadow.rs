//! Tries a new way to price orders beside the old one.
//!
//! ```sh
//! cargo run --example shadow
//! assess divergences --db demo.db --surface price --group
//! ```
#![expect(clippy::print_stdout, reason = "it shows what the caller gets")]

use assess::Shadow;

fn old_price(cents: u64) -> u64 {
    (cents * 119 + 50) / 100
}

/// Rounds down, where the old one rounds to the nearest cent.
fn new_price(cents: u64) -> u64 {
    cents * 119 / 100
}

fn main() {
    let shadow = Shadow::builder("demo.db").version("v2").start();
    for (order, cents) in [("order-1", 1000), ("order-2", 1050), ("order-3", 2499)] {
        let price = shadow
            .experiment(order, "price")
            .tag("currency", "EUR")
            .run(|| old_price(cents), move || new_price(cents));
        println!("{order} costs {price}");
    }
}
