//! Starts the wallet service, and sends each kind of write more than once.

mod demo;

use demo::{Demo, request};
use tonic::{Response, Status};
use wallet::api::{Balance, DepositRequest, TransferRequest, WithdrawRequest};

#[tokio::main]
async fn main() {
    let demo = &mut Demo::start().await;
    let client = &mut demo.client;

    for user in ["ann", "ann", "bob"] {
        let deposit = request(user, "first", DepositRequest { cents: 100 });
        show(&format!("{user} deposits 100"), client.deposit(deposit).await);
    }
    for _ in 0..2 {
        let transfer = TransferRequest { recipient: "bob".into(), cents: 30 };
        show("ann sends bob 30", client.transfer(request("ann", "second", transfer)).await);
    }
    demo.bank.lose_next_answer();
    for _ in 0..3 {
        let withdrawal = WithdrawRequest { bank_account: "ann's".into(), cents: 50 };
        show("ann withdraws 50", client.withdraw(request("ann", "third", withdrawal)).await);
    }
    println!("the bank paid out {}", demo.bank.paid_out());

    for _ in 0..2 {
        let response = demo.post("/transfers", "bob", "fourth", "ann", 10).await;
        let replayed = mark(response.headers().contains_key("idempotent-replayed"));
        println!(
            "bob sends ann 10 over HTTP: balance {}{replayed}",
            response.text().await.unwrap()
        );
    }
    for _ in 0..2 {
        let paid = wallet::pay_interest(&demo.engine, "2027-01-04").await.unwrap();
        println!("the nightly job pays interest: {} wallets{}", paid.value, mark(paid.replayed));
    }
}

fn mark(replayed: bool) -> &'static str {
    if replayed { " (replayed)" } else { "" }
}

fn show(call: &str, answer: Result<Response<Balance>, Status>) {
    match answer {
        Ok(response) => {
            let replayed = mark(response.metadata().contains_key("idempotent-replayed"));
            println!("{call}: balance {}{replayed}", response.get_ref().cents);
        }
        Err(status) => println!("{call}: {}", status.message()),
    }
}
