"""With `retry_for=0`, `write` makes one call, so any retry is the channel's own."""

from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import grpc
import pytest

from onceward.v1 import blog_pb2 as blog
from onceward.v1 import orders_pb2 as orders
from onceward.v1.blog_pb2_grpc import BlogServiceStub
from onceward.v1.orders_pb2_grpc import (
    OrderServiceServicer,
    OrderServiceStub,
    add_OrderServiceServicer_to_server,
)
from place_order import connect, is_final, main, write
from proxy import DATA, HEADERS


class Shop:
    """A product of its own, with ten in stock."""

    def __init__(self, channel, token):
        self.stub, self.token, self.sku = OrderServiceStub(channel), token, str(uuid4())
        price = orders.Money(currency_code="USD", minor_units=300)
        product = orders.Product(sku=self.sku, name="Fork", price=price)
        self.write(self.stub.UpsertProduct, orders.UpsertProductRequest(product=product))
        self.write(self.stub.AdjustStock, orders.AdjustStockRequest(sku=self.sku, delta=10))

    def write(self, method, request, **options):
        return write(method, request, token=self.token, key=str(uuid4()), **options)

    def order_one(self, **options):
        line = orders.OrderLine(sku=self.sku, quantity=1)
        request = orders.CreateOrderRequest(customer_id=self.sku, lines=[line])
        return self.write(self.stub.CreateOrder, request, **options)

    def placed(self):
        request = orders.ListOrdersRequest(customer_id=self.sku)
        metadata = [("authorization", f"Bearer {self.token}")]
        return list(self.stub.ListOrders(request, metadata=metadata).orders)


@pytest.fixture
def shop(channel, server):
    return Shop(channel, server.token)


def test_the_example_gets_the_same_order_when_it_runs_again(server, monkeypatch, capsys):
    monkeypatch.setenv("ONCEWARD_ADDRESS", f"127.0.0.1:{server.port}")
    monkeypatch.setenv("ONCEWARD_TOKEN", server.token)
    main()
    main()

    first, again = capsys.readouterr().out.splitlines()
    assert first.endswith("replayed: False")
    assert again == first.replace("False", "True")


def test_the_channel_alone_recovers_a_dropped_response(shop, proxy):
    proxy.cuts = [HEADERS]

    order, replayed = shop.order_one(retry_for=0)

    assert replayed
    assert shop.placed() == [order]


def test_the_channel_alone_recovers_the_response_to_a_large_post(shop, channel, proxy):
    request = blog.CreatePostRequest(post=blog.Post(title="Large", content="a" * (1 << 20)))
    proxy.cuts = [HEADERS]

    post, replayed = shop.write(BlogServiceStub(channel).CreatePost, request, retry_for=0)

    assert replayed
    assert post.content == request.post.content


LOSSES = pytest.mark.parametrize("cuts", [[DATA], [HEADERS] * 5], ids=["after headers", "5 times"])


@LOSSES
def test_the_channel_gives_up_on_some_losses_although_the_order_stands(shop, proxy, cuts):
    proxy.cuts = list(cuts)

    with pytest.raises(grpc.RpcError) as raised:
        shop.order_one(retry_for=0)

    assert raised.value.code() == grpc.StatusCode.UNAVAILABLE
    assert not is_final(raised.value)
    assert len(shop.placed()) == 1


@LOSSES
def test_the_loop_recovers_those_losses(shop, proxy, cuts):
    proxy.cuts = list(cuts)

    order, replayed = shop.order_one()

    assert replayed
    assert not proxy.cuts
    assert shop.placed() == [order]


def test_a_recorded_refusal_is_sent_once_although_its_code_is_retryable(shop, channel, proxy):
    posts = BlogServiceStub(channel)
    post, _ = shop.write(posts.CreatePost, blog.CreatePostRequest(post=blog.Post(title="Stale")))
    proxy.attempts = 0

    with pytest.raises(grpc.RpcError) as raised:
        shop.write(posts.DeletePost, blog.DeletePostRequest(id=post.id, etag="0"))

    assert raised.value.code() == grpc.StatusCode.ABORTED
    assert is_final(raised.value)
    assert proxy.attempts == 1


def test_the_channel_retries_a_request_in_progress_under_its_key():
    keys = []

    class StillRunningOnce(OrderServiceServicer):
        def CreateOrder(self, request, context):
            keys.append(dict(context.invocation_metadata())["idempotency-key"])
            if len(keys) == 1:
                context.set_trailing_metadata([("grpc-retry-pushback-ms", "250")])
                context.abort(grpc.StatusCode.ABORTED, "still running")
            return orders.Order(id="1")

    stand_in = grpc.server(ThreadPoolExecutor(1))
    add_OrderServiceServicer_to_server(StillRunningOnce(), stand_in)
    port = stand_in.add_insecure_port("127.0.0.1:0")
    stand_in.start()
    try:
        with connect(f"127.0.0.1:{port}") as channel:
            create = OrderServiceStub(channel).CreateOrder
            order, _ = write(create, orders.CreateOrderRequest(), token="t", key="k", retry_for=0)
    finally:
        stand_in.stop(None)

    assert (order.id, keys) == ("1", ["k", "k"])
