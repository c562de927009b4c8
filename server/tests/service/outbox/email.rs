//! Receipts and notices.

use onceward_api::v1::*;

use super::{mail_server::MailServer, *};

async fn serve(deployment: &Deployment, smtp_url: &str) -> Server {
    let flags =
        ["--sandbox-payments", "--smtp-url", smtp_url, "--mail-from", "Shop <shop@example.com>"];
    let server = deployment.serve_with(&flags).await;
    server.api().stock("mug", 950, 10).await;
    server
}

async fn buy(server: &Server, email: &str) -> String {
    let request = CreateOrderRequest { email: email.into(), ..basket(&[("mug", 2)]) };
    let order_id = server.client().create_order(request).await.unwrap().message.id;
    let payment =
        PayOrderRequest { order_id, payment_method: "pm_card_visa".into(), ..Default::default() };
    server.client().pay_order(payment).await.unwrap().message.id
}

#[tokio::test]
async fn a_buyer_with_an_address_gets_a_receipt_and_a_refund_notice_in_which_names_stay_text() {
    let (deployment, smtp) = (Deployment::new().await, MailServer::start().await);
    let server = serve(&deployment, &smtp.url).await;
    let name = "Mug\r\n.\r\nRCPT TO:<eve@example.com>\r\nBcc: eve@example.com".to_owned();
    let product = Product { sku: "mug".into(), name, price: usd(950), ..Default::default() };
    server
        .client()
        .upsert_product(UpsertProductRequest { product: Some(product), update_mask: None })
        .await
        .unwrap();

    buy(&server, "").await;
    let order_id = buy(&server, "ada@example.com").await;
    until_drained(&deployment).await;
    let refund =
        RefundOrderRequest { order_id: order_id.clone(), amount: usd(500), ..Default::default() };
    server.client().refund_order(refund).await.unwrap();
    until_drained(&deployment).await;

    let [receipt, notice] = &smtp.mails()[..] else { panic!("{:?}", smtp.mails()) };
    assert_eq!(receipt.recipients, ["<ada@example.com>"]);
    assert_eq!(receipt.header("Subject"), Some(&*format!("Receipt for order {order_id}")));
    assert_eq!(receipt.header("Bcc"), None);
    assert!(
        receipt.body.contains("2 x Mug  .  RCPT TO") && receipt.body.contains("paid: 19.00 USD")
    );
    assert!(notice.body.contains("Refunded so far: 5.00 USD"), "{notice:?}");
    assert_ne!(receipt.header("Message-ID"), notice.header("Message-ID"));
}

#[tokio::test]
async fn the_receipt_the_shipping_notice_and_the_webhooks_show_the_whole_checkout() {
    let (deployment, smtp) = (Deployment::new().await, MailServer::start().await);
    let receiver = Receiver::start().await;
    let flags = ["--sandbox-payments", "--smtp-url", &smtp.url, "--mail-from", "shop@example.com"];
    let server = deployment.serve_with(&[&flags[..], &receiver.flags()].concat()).await;
    server.api().stock("mug", 950, 10).await;
    let (client, shipping) = (server.client(), adjustment(AdjustmentKind::Shipping, "", 400));
    let request = CreateOrderRequest {
        email: "ada@example.com".into(),
        adjustments: vec![shipping, adjustment(AdjustmentKind::Discount, "Spring\nsale", -50)],
        shipping_address: address("1 Quay\r\nStreet"),
        ..basket(&[("mug", 2)])
    };

    let order_id = client.create_order(request).await.unwrap().message.id;
    let payment_method = "pm_card_visa".into();
    let payment =
        PayOrderRequest { order_id: order_id.clone(), payment_method, ..Default::default() };
    client.pay_order(payment).await.unwrap();
    until_drained(&deployment).await;
    client
        .fulfill_order(FulfillOrderRequest { order_id, tracking: tracking("1Z9") })
        .await
        .unwrap();
    until_drained(&deployment).await;

    let [receipt, notice] = &smtp.mails()[..] else { panic!("{:?}", smtp.mails()) };
    for (mail, line) in [
        (receipt, "  Subtotal: 19.00 USD"),
        (receipt, "  Shipping: 4.00 USD"),
        (receipt, "  Spring sale: -0.50 USD"),
        (receipt, "Total paid: 22.50 USD"),
        (receipt, "  1 Quay  Street"),
        (notice, "  Carrier: DHL"),
        (notice, "  Tracking number: 1Z9"),
        (notice, "  Follow it at: https://example.com/1Z9"),
        (notice, "  Leeds"),
    ] {
        assert!(mail.body.lines().any(|found| found == line), "{line} is not in {mail:?}");
    }
    assert!(notice.header("Subject").unwrap().ends_with("has shipped"));
    let fulfilled = receiver.accepted().pop().unwrap();
    let order = &fulfilled.body["data"];
    assert_eq!(fulfilled.kind(), "order.fulfilled");
    assert_eq!(order["adjustments"][1]["amount"]["minorUnits"], "-50");
    assert_eq!(order["shippingAddress"]["locality"], "Leeds");
    assert_eq!(order["tracking"]["number"], "1Z9");
}

#[tokio::test]
async fn a_deferred_mail_keeps_its_id_and_a_refused_one_is_dead_without_logging_the_address() {
    let (deployment, smtp) = (Deployment::new().await, MailServer::start().await);
    smtp.inbox.lock().unwrap().replies =
        vec!["550 no ada@example.com", "451 ada@example.com is busy"];
    let server = serve(&deployment, &smtp.url).await;

    buy(&server, "ada@example.com").await;
    eventually("it is dead", async || {
        deployment.count("onceward.outbox WHERE due_time IS NULL").await == 1
    })
    .await;

    let [first, second] = &smtp.mails()[..] else { panic!("{:?}", smtp.mails()) };
    assert_eq!(first.header("Message-ID").unwrap(), second.header("Message-ID").unwrap());
    let listed = deployment.run(&["outbox", "list"]).await.success();
    assert!(listed.contains("550") && !(listed + &server.log()).contains("ada@"));
}

#[tokio::test]
async fn mail_that_needs_tls_is_not_sent_to_a_server_without_it() {
    let (deployment, smtp) = (Deployment::new().await, MailServer::start().await);
    let server = serve(&deployment, &format!("{}?tls=required", smtp.url)).await;

    buy(&server, "ada@example.com").await;

    let refused = "onceward.outbox WHERE last_error LIKE '%STARTTLS%'";
    eventually("the send fails", async || deployment.count(refused).await == 1).await;
    assert!(smtp.mails().is_empty());
}

#[tokio::test]
async fn a_domain_in_unicode_is_sent_in_punycode() {
    let (deployment, smtp) = (Deployment::new().await, MailServer::start().await);
    let flags =
        ["--sandbox-payments", "--smtp-url", &smtp.url, "--mail-from", "shop@münchen.example"];
    let server = deployment.serve_with(&flags).await;
    server.api().stock("mug", 950, 10).await;

    buy(&server, "kim@bücher.example").await;
    until_drained(&deployment).await;

    let receipt = &smtp.mails()[0];
    assert_eq!(receipt.recipients, ["<kim@xn--bcher-kva.example>"]);
    assert_eq!(receipt.header("From"), Some("shop@xn--mnchen-3ya.example"));
}

#[tokio::test]
async fn the_connection_of_a_mail_that_timed_out_is_not_used_again() {
    let (deployment, smtp) = (Deployment::new().await, MailServer::start().await);
    smtp.inbox.lock().unwrap().replies = vec!["550 no", ""];
    let flags = ["--smtp-url", &smtp.url, "--mail-from", "shop@example.com"];
    let flags = [&flags[..], &["--sandbox-payments", "--delivery-timeout", "2s"]].concat();
    let server = deployment.serve_with(&flags).await;
    server.api().stock("mug", 950, 10).await;

    buy(&server, "ada@example.com").await;

    until_count(&deployment, "onceward.outbox WHERE due_time IS NULL", 1).await;
    assert_eq!(deployment.count("onceward.outbox WHERE failures = 2").await, 1);
}
