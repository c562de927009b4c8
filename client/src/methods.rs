//! One method for each RPC.

use std::time::SystemTime;

use tonic::transport::Channel;

use crate::{
    Client, Error, PostStream, Write,
    v1::{
        blog_service_client::BlogServiceClient, key_service_client::KeyServiceClient,
        order_service_client::OrderServiceClient, *,
    },
};

macro_rules! writes {
    ($service:ident: $($(#[$doc:meta])+ fn $name:ident($request:ty) -> $response:ty;)+) => {$(
        $(#[$doc])+
        pub fn $name(&self, request: $request) -> Write<$response> {
            self.write(request, |channel, request| async move {
                $service::new(channel).$name(request).await
            })
        }
    )+};
}

macro_rules! reads {
    ($service:ident: $($(#[$doc:meta])+ fn $name:ident($request:ty) -> $response:ty;)+) => {$(
        $(#[$doc])+
        pub async fn $name(&self, request: $request) -> Result<$response, Error> {
            without_key!(self, $service::$name, request)
        }
    )+};
}

macro_rules! without_key {
    ($client:expr, $service:ident::$name:ident, $request:expr) => {{
        let send =
            |channel: Channel, request| async move { $service::new(channel).$name(request).await };
        $client.read($request, send).await
    }};
}

/// BlogService.
impl Client {
    writes! { BlogServiceClient:
        /// Creates a post. Refused with `SLUG_TAKEN` if another post has its slug.
        fn create_post(CreatePostRequest) -> Post;
        /// Creates a post, or updates the one that has its slug. The reply's
        /// [header](crate::Reply::header) `onceward-change` is `created`, `updated` or `unchanged`.
        fn upsert_post(UpsertPostRequest) -> Post;
        /// Changes fields of a post. Refused with `ETAG_MISMATCH` if its etag is stale.
        fn update_post(UpdatePostRequest) -> Post;
        /// Deletes a post. Refused with `ETAG_MISMATCH` if its etag is stale.
        fn delete_post(DeletePostRequest) -> ();
        /// Undoes edits or a deletion, as a new version of the post.
        fn restore_post(RestorePostRequest) -> Post;
        /// Counts one view of a visible post. The key names the view, so it counts once.
        fn record_view(RecordViewRequest) -> RecordViewResponse;
    }

    reads! { BlogServiceClient:
        /// Returns one post with its content.
        fn get_post(GetPostRequest) -> Post;
        /// Returns one page of posts, by default newest first.
        fn list_posts(ListPostsRequest) -> ListPostsResponse;
        /// Returns one page of the posts that have some words, best first.
        fn search_posts(SearchPostsRequest) -> SearchPostsResponse;
        /// Counts the visible posts of each tag, author or month.
        fn count_posts(CountPostsRequest) -> CountPostsResponse;
        /// Returns one page of a post's versions, newest first.
        fn list_post_revisions(ListPostRevisionsRequest) -> ListPostRevisionsResponse;
    }

    /// Yields every matching post in order. After a broken connection or a restart it goes on
    /// where it was, and neither skips nor repeats a post that stayed put.
    ///
    /// ```no_run
    /// use futures_util::TryStreamExt;
    /// # use onceward_client::{Client, Error, v1::*};
    ///
    /// # async fn example(client: Client) -> Result<(), Error> {
    /// let mut posts = client.stream_posts(StreamPostsRequest::default());
    /// while let Some(post) = posts.try_next().await? {
    ///     println!("{}", post.title);
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub fn stream_posts(&self, request: StreamPostsRequest) -> PostStream {
        PostStream::new(self.clone(), request)
    }
}

/// OrderService.
impl Client {
    writes! { OrderServiceClient:
        /// Creates a product, or changes the one that has its SKU. Never sets stock.
        fn upsert_product(UpsertProductRequest) -> Product;
        /// Adds to or takes from what is available. Refused with `OUT_OF_STOCK` below zero.
        fn adjust_stock(AdjustStockRequest) -> Product;
        /// Places an order and reserves its stock, all of it or none.
        fn create_order(CreateOrderRequest) -> Order;
        /// Charges an order's total.
        ///
        /// `PAYMENT_ACTION_REQUIRED` is returned at once: send the same request with the error's
        /// [key](Error::key) when the customer is done. After `PAYMENT_DECLINED`, use a new key.
        fn pay_order(PayOrderRequest) -> Order;
        /// Cancels an unpaid order and gives its stock back.
        fn cancel_order(CancelOrderRequest) -> Order;
        /// Marks a paid order as handed over, and mails the buyer that it has shipped.
        fn fulfill_order(FulfillOrderRequest) -> Order;
        /// Refunds part of a payment, or the rest of it.
        fn refund_order(RefundOrderRequest) -> Order;
        /// Corrects an order's email, address, metadata or tracking. Refused with
        /// `VERSION_MISMATCH` if its version is stale.
        fn update_order(UpdateOrderRequest) -> Order;
        /// Removes a customer's id, email, address and metadata from their orders and every stored
        /// copy. It can be slow: after a timeout, send it again with the error's [key](Error::key).
        fn erase_customer(EraseCustomerRequest) -> EraseCustomerResponse;
    }

    reads! { OrderServiceClient:
        /// Returns one product.
        fn get_product(GetProductRequest) -> Product;
        /// Returns one page of products, in the byte order of their SKUs.
        fn list_products(ListProductsRequest) -> ListProductsResponse;
        /// Returns one order.
        fn get_order(GetOrderRequest) -> Order;
        /// Returns one page of orders, newest first.
        fn list_orders(ListOrdersRequest) -> ListOrdersResponse;
    }
}

/// KeyService.
impl Client {
    /// Returns what is stored under one of this client's keys, or `NOT_FOUND`.
    ///
    /// `NOT_FOUND` is not final: a delayed request may still use the key.
    /// [`settle_key`](Self::settle_key) rules that out.
    pub async fn get_key(&self, key: impl Into<String>) -> Result<Key, Error> {
        without_key!(self, KeyServiceClient::get_key, GetKeyRequest { key: key.into() })
    }

    /// Like [`get_key`](Self::get_key), but an unknown key becomes void, so that no request will
    /// ever run under it. Refused with `KEY_TOO_OLD` if the key may have been used and expired
    /// since `first_sent_time`.
    ///
    /// ```no_run
    /// # use std::{error::Error, time::SystemTime};
    /// # use onceward_client::{Client, v1::*};
    /// # async fn example(client: Client, sent: SystemTime) -> Result<(), Box<dyn Error>> {
    /// let key = client.settle_key("checkout-17", sent).await?;
    /// if let Some(response) = key.response {
    ///     let order: Order = response.to_msg()?;
    ///     println!("placed {}", order.id);
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub async fn settle_key(
        &self,
        key: impl Into<String>,
        first_sent_time: SystemTime,
    ) -> Result<Key, Error> {
        let request =
            SettleKeyRequest { key: key.into(), first_sent_time: Some(first_sent_time.into()) };
        without_key!(self, KeyServiceClient::settle_key, request)
    }
}
