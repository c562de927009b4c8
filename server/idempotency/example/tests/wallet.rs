//! The example's three writes, each sent more than once.

#[path = "../examples/demo/mod.rs"]
mod demo;

use demo::{Demo, request};
use tokio::task::JoinSet;
use tonic::Code;
use wallet::api::{DepositRequest, GetBalanceRequest, TransferRequest, WithdrawRequest};

async fn deposit(demo: &mut Demo, user: &str, key: &str, cents: u32) {
    demo.client.deposit(request(user, key, DepositRequest { cents })).await.unwrap();
}

async fn balance(demo: &mut Demo, user: &str) -> i64 {
    let response = demo.client.get_balance(request(user, "", GetBalanceRequest {})).await;
    response.unwrap().into_inner().cents
}

#[tokio::test]
async fn concurrent_deposits_count_once_and_each_sees_its_own_balance() {
    let mut demo = Demo::start().await;
    let mut calls = JoinSet::new();
    for n in 0..50 {
        let mut client = demo.client.clone();
        let deposit = move || request("ann", &n.to_string(), DepositRequest { cents: 1 });
        calls.spawn(async move {
            let first = client.deposit(deposit()).await.unwrap().into_inner();
            assert_eq!(client.deposit(deposit()).await.unwrap().into_inner(), first);
            first.cents
        });
    }
    let mut seen = calls.join_all().await;
    seen.sort();
    assert_eq!(seen, Vec::from_iter(1..=50));
    assert_eq!(balance(&mut demo, "ann").await, 50);
}

#[tokio::test]
async fn a_transfer_moves_money_once_and_a_refused_one_never_does() {
    let mut demo = Demo::start().await;
    let transfer =
        |key| request("ann", key, TransferRequest { recipient: "bob".into(), cents: 30 });
    deposit(&mut demo, "ann", "open", 100).await;
    assert_eq!(demo.client.transfer(transfer("early")).await.unwrap_err().code(), Code::NotFound);

    deposit(&mut demo, "bob", "open", 1).await;
    assert_eq!(demo.client.transfer(transfer("early")).await.unwrap_err().code(), Code::NotFound);
    for _ in 0..2 {
        assert_eq!(demo.client.transfer(transfer("later")).await.unwrap().get_ref().cents, 70);
    }
    assert_eq!(balance(&mut demo, "bob").await, 31);
}

#[tokio::test]
async fn a_withdrawal_pays_once_through_a_lost_answer_and_a_declined_one_is_keep() {
    let mut demo = Demo::start().await;
    let withdraw = |account: &str| {
        request("ann", account, WithdrawRequest { bank_account: account.into(), cents: 40 })
    };
    deposit(&mut demo, "ann", "deposit", 100).await;

    demo.bank.lose_next_answer();
    assert_eq!(demo.client.withdraw(withdraw("open")).await.unwrap_err().code(), Code::Unavailable);
    assert_eq!(demo.client.withdraw(withdraw("open")).await.unwrap().get_ref().cents, 60);
    for _ in 0..2 {
        let declined = demo.client.withdraw(withdraw("closed")).await.unwrap_err();
        assert_eq!(declined.code(), Code::FailedPrecondition);
    }
    assert_eq!((balance(&mut demo, "ann").await, demo.bank.paid_out()), (60, 40));
}
