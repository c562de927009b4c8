"""Stocks a product and orders it, on stock grpcio. Run it again, and it gets the same order."""

import os
import random
import time
from pathlib import Path
from typing import TypeVar

import grpc

from onceward.v1 import orders_pb2 as orders
from onceward.v1.orders_pb2_grpc import OrderServiceStub

SERVICE_CONFIG = Path(__file__).parents[3] / "proto" / "service_config.json"
RETRYABLE = {
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.ABORTED,
    grpc.StatusCode.DEADLINE_EXCEEDED,
}

Request = TypeVar("Request")
Response = TypeVar("Response")


def connect(address: str) -> grpc.Channel:
    """Opens a channel that retries by itself. Beyond loopback, use `grpc.secure_channel`."""
    options = [
        ("grpc.service_config", SERVICE_CONFIG.read_text()),
        # A request that does not fit in this buffer is not retried.
        ("grpc.per_rpc_retry_buffer_size", 5 << 20),
    ]
    return grpc.insecure_channel(address, options)


def is_final(error: grpc.RpcError) -> bool:
    """Whether this is a recorded refusal. After any other error the write may have happened."""
    trailers = {item.key: str(item.value) for item in error.trailing_metadata() or ()}
    return trailers.get("grpc-retry-pushback-ms") == "-1"


def write(
    method: "grpc.UnaryUnaryMultiCallable[Request, Response]",
    request: Request,
    *,
    token: str,
    key: str,
    retry_for: float = 60,
) -> tuple[Response, bool]:
    """Returns the response to a write, and whether it was a replay.

    The channel stops after five attempts, and once response headers have arrived. This loop goes
    on from there, with the same key, and starts no call after `retry_for` seconds.
    """
    metadata = (("authorization", f"Bearer {token}"), ("idempotency-key", key))
    deadline = time.monotonic() + retry_for
    while True:
        try:
            response, call = method.with_call(request, metadata=metadata)
            return response, ("idempotent-replayed", "true") in call.initial_metadata()
        except grpc.RpcError as error:
            time_is_up = time.monotonic() >= deadline
            if is_final(error) or error.code() not in RETRYABLE or time_is_up:
                raise
        time.sleep(random.uniform(0.5, 1.5))


def main() -> None:
    token = os.environ["ONCEWARD_TOKEN"]
    with connect(os.environ.get("ONCEWARD_ADDRESS", "127.0.0.1:50051")) as channel:
        shop = OrderServiceStub(channel)

        price = orders.Money(currency_code="USD", minor_units=300)
        product = orders.Product(sku="spoon", name="Spoon", price=price)
        upsert = orders.UpsertProductRequest(product=product)
        write(shop.UpsertProduct, upsert, token=token, key="spoon-product-1")
        delivery = orders.AdjustStockRequest(sku="spoon", delta=10)
        write(shop.AdjustStock, delivery, token=token, key="spoon-delivery-1")

        line = orders.OrderLine(sku="spoon", quantity=2)
        request = orders.CreateOrderRequest(customer_id="customer-1", lines=[line])
        order, replayed = write(shop.CreateOrder, request, token=token, key="spoon-checkout-1")
        print(f"order {order.id}, replayed: {replayed}")


if __name__ == "__main__":
    main()
