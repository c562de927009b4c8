//! The page that stands in for Stripe's dashboard, and for the banks, after a payment.

use axum::{
    Form,
    extract::{Path, State},
    response::Html,
};
use sqlx::PgPool;

use super::{answer::Answer, disputes, intents::Intent, params::Params, refunds};

const PAGE: &str = r#"<!doctype html>
<html lang="en">
<title>Sandbox payment</title>
<h1>Sandbox payment</h1>
<p>Each of these reaches the order as an event. No money moves.</p>
<form method="post">
  <p>
    <label>Minor units <input name="amount" type="number" min="1" placeholder="the rest"></label>
    <button name="action" value="refund">Refund</button>
    <button name="action" value="fail_refund">Fail the latest refund</button>
  </p>
  <p>
    <button name="action" value="dispute">Dispute</button>
    <button name="action" value="win_dispute">Win the dispute</button>
    <button name="action" value="lose_dispute">Lose the dispute</button>
  </p>
</form>
</html>
"#;

pub async fn show(
    State(pool): State<PgPool>,
    Path(id): Path<String>,
) -> Result<Html<&'static str>, Answer> {
    Intent::lock(&mut *pool.acquire().await?, &id).await?;
    Ok(Html(PAGE))
}

/// Answers with the refund or the dispute.
pub async fn act(
    State(pool): State<PgPool>,
    Path(id): Path<String>,
    Form(params): Form<Params>,
) -> Result<Answer, Answer> {
    let mut db = pool.begin().await?;
    let intent = Intent::lock(&mut db, &id).await?;
    let answer = match &*params.required::<String>("action")? {
        "refund" => refunds::refund(&mut db, &intent, &params).await?,
        "fail_refund" => refunds::fail_latest(&mut db, &intent).await?,
        "dispute" => disputes::open(&mut db, &intent).await?,
        "win_dispute" => disputes::close(&mut db, &intent, "won").await?,
        "lose_dispute" => disputes::close(&mut db, &intent, "lost").await?,
        _ => {
            let message = "action is refund, fail_refund, dispute, win_dispute or lose_dispute.";
            return Err(Answer::invalid("parameter_invalid", message));
        }
    };
    db.commit().await?;
    Ok(answer)
}
