//! The example's writes, each sent more than once.

#[path = "../examples/demo/mod.rs"]
mod demo;

use demo::{Demo, request, token};
use onceward_client::Client;
use tokio::task::JoinSet;
use tonic::Code;
use wallet::api::{
    DepositRequest, GetBalanceRequest, TransferRequest, WithdrawRequest,
    wallet_client::WalletClient,
};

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

#[tokio::test]
async fn every_front_end_changes_the_one_table_once() {
    let mut demo = Demo::start().await;
    deposit(&mut demo, "ann", "open", 200).await;
    deposit(&mut demo, "bob", "open", 10).await;
    demo.bank.lose_next_answer();
    assert_eq!(demo.post("/withdrawals", "ann", "out", "ann's", 70).await.status(), 503);
    for _ in 0..2 {
        assert_eq!(demo.post("/withdrawals", "ann", "out", "ann's", 70).await.status(), 200);
        assert_eq!(
            demo.post("/transfers", "ann", "gift", "bob", 30).await.text().await.unwrap(),
            "100"
        );
    }
    let engine = demo.engine.clone();
    let job = async |engine| wallet::pay_interest(&engine, "monday").await.unwrap().replayed;
    assert_eq!(
        [tokio::spawn(job(engine.clone())).await.unwrap(), job(engine).await],
        [false, true]
    );

    assert_eq!((balance(&mut demo, "ann").await, balance(&mut demo, "bob").await), (110, 44));
    assert_eq!(demo.bank.paid_out(), 70);
}

#[tokio::test]
async fn no_write_or_replay_passes_without_a_token() {
    let mut demo = Demo::start().await;
    deposit(&mut demo, "ann", "open", 100).await;
    let refused = demo.client.deposit(request("eve", "open", DepositRequest { cents: 100 })).await;
    assert_eq!(refused.unwrap_err().code(), Code::Unauthenticated);
    assert_eq!(demo.post("/transfers", "eve", "gift", "bob", 1).await.status(), 401);
}

#[tokio::test]
async fn the_client_retries_for_generated_stubs_and_knows_a_recorded_refusal() {
    let mut demo = Demo::start().await;
    deposit(&mut demo, "ann", "open", 100).await;
    let client = Client::new(&demo.grpc_url, token("ann")).unwrap();
    let withdraw = |account: &str| {
        let withdrawal = WithdrawRequest { bank_account: account.into(), cents: 40 };
        client.write(withdrawal, |channel, request| async {
            WalletClient::new(channel).withdraw(request).await
        })
    };

    demo.bank.lose_next_answer();
    assert_eq!(withdraw("open").await.unwrap().cents, 60);
    let declined = withdraw("closed").await.unwrap_err();
    assert_eq!((declined.code(), declined.outcome_unknown()), (Code::FailedPrecondition, false));
    assert_eq!(demo.bank.paid_out(), 40);
}
