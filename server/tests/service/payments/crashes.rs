//! The server is killed at every step of a payment or a refund.
//!
//! Each test brings one request to each step, twice over, and kills the server once. After the
//! restart one of each pair is retried, and the other is left to recovery.

use futures_util::future::join_all;
use onceward_api::v1::{KeyState, Order, OrderState};
use tonic::Status;

use super::{
    commits::{Commits, Moment},
    provider::{Call, Fault, Gate},
    till::*,
};
use crate::harness::{Api, Refusal};

const REFUND: i64 = 300;

#[derive(Clone, Copy)]
enum Write {
    Pay(&'static str),
    Refund,
}

/// Just after a commit is just before the next call or the answer, so that needs no step of its own.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Commit(i32, Moment),
    /// The call does not reach the provider until everything else is over.
    BeforeCall(Call),
    /// The call takes effect just after the server has died.
    DuringCall(Call),
    /// The call has taken effect, and its answer is on the way.
    AfterCall(Call),
    Answered,
}

fn steps(commits: impl Iterator<Item = i32>, calls: &[Call]) -> Vec<Step> {
    let commits =
        commits.flat_map(|n| [Moment::Before, Moment::During].map(|m| Step::Commit(n, m)));
    let calls = (calls.iter())
        .flat_map(|&call| [Step::BeforeCall(call), Step::DuringCall(call), Step::AfterCall(call)]);
    commits.chain(calls).chain([Step::Answered]).collect()
}

struct Case {
    write: Write,
    step: Step,
    is_retried: bool,
    key: String,
    id: String,
    gate: Option<Gate>,
}

impl Case {
    async fn send(&self, api: &Api) -> Result<Order, Status> {
        persist(async || match self.write {
            Write::Pay(card) => api.pay(&self.key, &self.id, card).await,
            Write::Refund => api.refund(&self.key, &self.id, Some(REFUND)).await,
        })
        .await
    }

    /// Sends the request, and returns once it is at its step.
    async fn approach(&self, api: &Api, commits: &Commits<'_>) {
        let stopped = async {
            match (&self.gate, self.step) {
                (Some(gate), _) => gate.reached().await,
                (None, Step::Answered) => std::future::pending().await,
                (None, _) => commits.reached(&self.key).await,
            }
        };
        let answered = async {
            self.send(api).await.ok();
            if self.step != Step::Answered {
                std::future::pending().await
            }
        };
        // Dropping the call changes nothing: its work goes on in the server.
        tokio::select! { () = stopped => {}, () = answered => {} }
    }

    /// Nobody knows of a request that had committed nothing, unless it is sent again.
    fn is_lost(&self) -> bool {
        !self.is_retried && self.step == Step::Commit(1, Moment::Before)
    }

    async fn conclude(&self, api: &Api) {
        if self.is_lost() {
            assert_eq!(api.settle_now(&self.key).await.state(), KeyState::Void);
            return assert_eq!(self.send(api).await.reason(), "IDEMPOTENCY_KEY_VOID");
        }
        if !self.is_retried {
            api.until_finished(&self.key).await;
        }
        let answer = self.send(api).await;
        match self.write {
            Write::Pay(DECLINED) => assert_eq!(answer.fact("decline_code"), "generic_decline"),
            _ => assert_eq!(answer.unwrap(), api.order(&self.id).await, "{}", self.key),
        }
    }

    async fn audit(&self, till: &Till) {
        let expected = match (self.write, self.is_lost()) {
            (Write::Pay(VISA), false) | (Write::Refund, true) => paid(&[]),
            (Write::Pay(_), _) => unpaid(OrderState::PendingPayment),
            (Write::Refund, false) => paid(&[REFUND]),
        };
        assert_eq!(till.audit(&self.id).await, expected, "{}", self.key);
    }
}

/// `lost` is a call that the first attempt loses, so that the steps are those of the second.
async fn kill_at(steps: Vec<Step>, write: Write, lost: Option<Call>) {
    let mut till = Till::open(&[QUICK_RECOVERY, ["--pool-size", "24"]].concat()).await;
    let mut commits = Commits::watch(&till.deployment).await;
    let mut cases = Vec::new();
    for (step, is_retried) in steps.into_iter().flat_map(|step| [(step, true), (step, false)]) {
        let key = format!("{step:?}, retried: {is_retried}");
        let id = match write {
            Write::Pay(_) => till.api.unpaid_order().await,
            Write::Refund => till.paid_order().await,
        };
        if let Some(call) = lost {
            till.provider.inject(&id, call, Fault::LoseRequest);
        }
        let gate = match step {
            Step::BeforeCall(call) | Step::DuringCall(call) => {
                Some(till.provider.hold(&id, call, Fault::HoldBefore))
            }
            Step::AfterCall(call) => Some(till.provider.hold(&id, call, Fault::HoldAfter)),
            Step::Commit(nth, moment) => {
                commits.stop(&key, nth, moment).await;
                None
            }
            Step::Answered => None,
        };
        cases.push(Case { write, step, is_retried, key, id, gate });
    }

    join_all(cases.iter().map(|case| case.approach(&till.api, &commits))).await;
    till.server.kill().await;
    commits.release().await;
    let in_flight = cases.iter().filter(|case| matches!(case.step, Step::DuringCall(_)));
    in_flight.flat_map(|case| &case.gate).for_each(Gate::open);

    till.server.restart().await;
    till.api = till.server.api();
    join_all(cases.iter().map(|case| case.conclude(&till.api))).await;
    cases.iter().flat_map(|case| &case.gate).for_each(Gate::open);
    till.provider.quiet().await;
    for case in &cases {
        case.audit(&till).await;
    }
}

#[tokio::test]
async fn a_payment_killed_at_any_step_charges_once() {
    kill_at(steps(1..=3, &[Call::CreateIntent, Call::Confirm]), Write::Pay(VISA), None).await;
}

#[tokio::test]
async fn a_decline_killed_at_any_step_charges_nothing_and_frees_the_order() {
    let steps = steps(1..=4, &[Call::CreateIntent, Call::Confirm, Call::Cancel]);
    kill_at(steps, Write::Pay(DECLINED), None).await;
}

#[tokio::test]
async fn a_refund_killed_at_any_step_refunds_once() {
    kill_at(steps(1..=2, &[Call::CreateRefund]), Write::Refund, None).await;
}

#[tokio::test]
async fn a_resumed_payment_killed_at_any_step_charges_once() {
    let steps = steps(3..=4, &[Call::GetIntent, Call::Confirm]);
    kill_at(steps, Write::Pay(VISA), Some(Call::Confirm)).await;
}

#[tokio::test]
async fn a_resumed_refund_killed_at_any_step_refunds_once() {
    let steps = steps(2..=3, &[Call::ListRefunds, Call::CreateRefund]);
    kill_at(steps, Write::Refund, Some(Call::CreateRefund)).await;
}
