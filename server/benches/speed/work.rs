//! The kinds of work that both sides do, and the check that each acknowledged write is there once.

use std::{cell::RefCell, collections::HashSet, time::Duration};

use onceward_api::v1::{get_post_request::By, *};
use uuid::Uuid;

use crate::{
    harness::{Api, Refusal, basket, keyed, published},
    load::{self, Run},
    stage::{PRODUCTS, Stage, post_id},
};

const REPLAYED_KEYS: u32 = 2000;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Work {
    Orders,
    OrdersAndRepeats,
    OrdersAndRefusals,
    HotOrders,
    HotViews,
    NewPosts,
    Replays,
    RandomPosts,
    FrontPage,
}

impl Work {
    pub fn name(self) -> &'static str {
        match self {
            Self::Orders => "CreateOrder, 1 to 5 of 10,000 products",
            Self::OrdersAndRepeats => "The same, with one repeat in ten",
            Self::OrdersAndRefusals => "The same, with one in ten out of stock",
            Self::HotOrders => "CreateOrder, one product",
            Self::HotViews => "RecordView, one post",
            Self::NewPosts => "CreatePost, 2 KiB",
            Self::Replays => "Replays of CreateOrder",
            Self::RandomPosts => "GetPost at random",
            Self::FrontPage => "The front page of ten",
        }
    }

    /// Prepares the data, runs the work against a server, and checks what it left.
    pub async fn run(self, stage: &Stage, url: &str, callers: usize, duration: Duration) -> Run {
        let apis = load::connections(url, &stage.deployment.token, callers);
        self.prepare(stage, &apis[0]).await;
        let acknowledged = RefCell::new(Vec::new());
        let call = async |api: &Api| {
            if let Some(effect) = self.call(stage, api).await {
                acknowledged.borrow_mut().push(effect);
            }
        };
        let run = load::drive(&apis, callers, duration, call).await;
        self.check(stage, acknowledged.into_inner()).await;
        run
    }

    pub async fn prepare(self, stage: &Stage, api: &Api) {
        match self {
            Self::RandomPosts | Self::FrontPage => {
                return stage.ensure_posts(stage.options.posts).await;
            }
            Self::NewPosts => stage.clear_posts().await,
            Self::HotViews => {
                stage.clear_posts().await;
                stage.ensure_posts(1).await;
            }
            _ => {}
        }
        stage.reset().await;
        if matches!(self, Self::Replays | Self::OrdersAndRepeats) {
            for numbers in Vec::from_iter(0..REPLAYED_KEYS).chunks(64) {
                futures_util::future::join_all(numbers.iter().map(|&n| numbered_order(api, n)))
                    .await;
            }
        }
    }

    /// Returns what tells a write's effect from every other: an id, or a count of views.
    async fn call(self, stage: &Stage, api: &Api) -> Option<String> {
        let is_odd_one = fastrand::u8(..10) == 0;
        Some(match self {
            Self::OrdersAndRepeats if is_odd_one => {
                numbered_order(api, fastrand::u32(..REPLAYED_KEYS)).await;
                return None;
            }
            Self::OrdersAndRefusals if is_odd_one => {
                let mut request = random_order(&mut fastrand::Rng::new());
                request.lines[0].sku = "sold-out".into();
                assert_eq!(
                    api.shop().create_order(request).await.unwrap_err().reason(),
                    "OUT_OF_STOCK"
                );
                return None;
            }
            Self::Orders | Self::OrdersAndRepeats | Self::OrdersAndRefusals => {
                place(api, random_order(&mut fastrand::Rng::new())).await
            }
            Self::HotOrders => place(api, basket(&[("sku-0", 1)])).await,
            Self::Replays => numbered_order(api, fastrand::u32(..REPLAYED_KEYS)).await,
            Self::HotViews => {
                let view = api.blog().record_view(RecordViewRequest { post_id: post_id(0) }).await;
                view.unwrap().get_ref().view_count.to_string()
            }
            Self::NewPosts => api.create(new_post(2048)).await.id,
            Self::RandomPosts => {
                let by = Some(By::Id(post_id(fastrand::u32(..stage.options.posts))));
                api.blog().get_post(GetPostRequest { by, include_hidden: false }).await.unwrap();
                return None;
            }
            Self::FrontPage => {
                let page = ListPostsRequest { page_size: 10, ..Default::default() };
                assert_eq!(api.blog().list_posts(page).await.unwrap().get_ref().posts.len(), 10);
                return None;
            }
        })
    }

    async fn check(self, stage: &Stage, acknowledged: Vec<String>) {
        let (effects, events_each) = match self {
            Self::RandomPosts | Self::FrontPage => return,
            Self::NewPosts => ("SELECT id::text FROM onceward.posts", 2),
            Self::HotViews => {
                ("SELECT generate_series(1, view_count)::text FROM onceward.posts", 0)
            }
            _ => ("SELECT id::text FROM onceward.orders", 1),
        };
        let deployment = &stage.deployment;
        let stored = sqlx::query_scalar(effects).fetch_all(&deployment.pool).await.unwrap();
        let stored: HashSet<String> = stored.into_iter().collect();
        let writes = match self {
            Self::Replays => REPLAYED_KEYS as usize,
            Self::OrdersAndRepeats => REPLAYED_KEYS as usize + acknowledged.len(),
            _ => acknowledged.len(),
        };

        assert!(acknowledged.iter().all(|effect| stored.contains(effect)), "a write was lost");
        assert_eq!(stored.len(), writes, "effects and acknowledged writes");
        let writes = writes as i64;
        assert_eq!(deployment.count("onceward_idempotency.keys WHERE code = 0").await, writes);
        assert_eq!(deployment.count("onceward.outbox").await, writes * events_each);
        let stock_adds_up = "SELECT (SELECT sum(reserved) FROM onceward.products) =
            (SELECT coalesce(sum((line->'quantity')::int), 0)
             FROM onceward.orders, jsonb_array_elements(lines) AS line)";
        assert!(
            sqlx::query_scalar::<_, bool>(stock_adds_up).fetch_one(&deployment.pool).await.unwrap()
        );
    }
}

/// One to five lines, each for another product.
pub fn random_order(random: &mut fastrand::Rng) -> CreateOrderRequest {
    let (first, stride) = (random.u32(..PRODUCTS), random.u32(1..PRODUCTS / 5));
    let line = |n| OrderLine {
        sku: format!("sku-{}", (first + n * stride) % PRODUCTS),
        quantity: 1,
        ..Default::default()
    };
    CreateOrderRequest {
        customer_id: format!("customer-{}", random.u32(..100_000)),
        lines: (0..random.u32(1..=5)).map(line).collect(),
        ..Default::default()
    }
}

/// A post whose content is words, so that it compresses about as prose does.
pub fn new_post(content_bytes: usize) -> Post {
    static PROSE: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| {
        let word =
            || std::iter::repeat_with(fastrand::lowercase).take(fastrand::usize(2..9)).collect();
        let words: Vec<String> = std::iter::repeat_with(word).take(2000).collect();
        let pick = || format!("{} ", words[fastrand::usize(..=fastrand::usize(..words.len()))]);
        std::iter::repeat_with(pick).take(1 << 19).collect()
    });
    let start = fastrand::usize(..PROSE.len() - content_bytes);
    let content = PROSE[start..start + content_bytes].to_owned();
    Post { content, author_id: "ada".into(), ..published(&Uuid::now_v7().to_string()) }
}

pub async fn place(api: &Api, request: CreateOrderRequest) -> String {
    api.shop().create_order(request).await.unwrap().into_inner().id
}

async fn numbered_order(api: &Api, number: u32) -> String {
    let request = random_order(&mut fastrand::Rng::with_seed(number.into()));
    let order = api.shop().create_order(keyed(&format!("order-{number}"), request)).await;
    order.unwrap().into_inner().id
}
