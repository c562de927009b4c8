//! Routes each RPC of OrderService to `orders` or `payments`.

use onceward_api::v1::{order_service_server::OrderService, *};
use onceward_idempotency::{BatchHandler, Claim, Engine};
use tonic::{Request, Response, Result};

use crate::{
    database::Reader,
    orders::{CreateOrder, erase, listing, products, update, upsert_product},
    payments::Payments,
    rpc::field,
};

pub struct Shop {
    pub engine: Engine,
    pub reader: Reader,
    pub create_order: CreateOrder,
    pub payments: Payments,
}

#[tonic::async_trait]
impl OrderService for Shop {
    async fn upsert_product(
        &self,
        mut request: Request<UpsertProductRequest>,
    ) -> Result<Response<Product>> {
        let mut claim = Claim::take(&mut request)?;
        upsert_product::run(claim.transaction().await?, request.into_inner())
            .await
            .map(Response::new)
    }

    async fn adjust_stock(
        &self,
        mut request: Request<AdjustStockRequest>,
    ) -> Result<Response<Product>> {
        let mut claim = Claim::take(&mut request)?;
        let transaction = claim.transaction().await?;
        products::adjust_stock(transaction, request.into_inner()).await.map(Response::new)
    }

    async fn get_product(&self, request: Request<GetProductRequest>) -> Result<Response<Product>> {
        products::get(&self.reader, &request.get_ref().sku).await.map(Response::new)
    }

    async fn list_products(
        &self,
        request: Request<ListProductsRequest>,
    ) -> Result<Response<ListProductsResponse>> {
        products::list(&self.reader, request.into_inner()).await.map(Response::new)
    }

    async fn create_order(&self, request: Request<CreateOrderRequest>) -> Result<Response<Order>> {
        self.create_order.run_alone(request).await
    }

    async fn pay_order(&self, request: Request<PayOrderRequest>) -> Result<Response<Order>> {
        self.payments.pay(request).await
    }

    async fn cancel_order(&self, request: Request<CancelOrderRequest>) -> Result<Response<Order>> {
        self.payments.cancel(request).await
    }

    async fn fulfill_order(
        &self,
        mut request: Request<FulfillOrderRequest>,
    ) -> Result<Response<Order>> {
        let mut claim = Claim::take(&mut request)?;
        let (transaction, clock) = (claim.transaction().await?, self.engine.clock());
        update::fulfill(transaction, &clock, request.into_inner()).await.map(Response::new)
    }

    async fn refund_order(&self, request: Request<RefundOrderRequest>) -> Result<Response<Order>> {
        self.payments.refund(request).await
    }

    async fn update_order(
        &self,
        mut request: Request<UpdateOrderRequest>,
    ) -> Result<Response<Order>> {
        let mut claim = Claim::take(&mut request)?;
        update::update(claim.transaction().await?, request.into_inner()).await.map(Response::new)
    }

    async fn erase_customer(
        &self,
        mut request: Request<EraseCustomerRequest>,
    ) -> Result<Response<EraseCustomerResponse>> {
        let claim = Claim::take(&mut request)?;
        erase::run(&self.engine, claim, &request.get_ref().customer_id).await.map(Response::new)
    }

    async fn get_order(&self, request: Request<GetOrderRequest>) -> Result<Response<Order>> {
        let id = field::id("id", &request.get_ref().id)?;
        listing::get(&self.reader, id).await.map(Response::new)
    }

    async fn list_orders(
        &self,
        request: Request<ListOrdersRequest>,
    ) -> Result<Response<ListOrdersResponse>> {
        listing::list(&self.reader, request.into_inner()).await.map(Response::new)
    }
}
