#!/usr/bin/env python3
"""Publish a few records to Sluice, read them back, and process them in a group, with nothing but gRPC.

    python3 examples/python/orders.py [--brokers HOST:PORT,...] [--topic NAME]

It needs grpcio and grpcio-tools (in Debian, python3-grpcio and python3-grpc-tools).
"""

import argparse
import itertools
import os
import pathlib
import queue
import sys
import tempfile
import time

import grpc
from grpc_tools import protoc

PROTO_ROOT = pathlib.Path(__file__).resolve().parents[2] / "proto"
LOCAL_CLUSTER = "127.0.0.1:7071,127.0.0.1:7072,127.0.0.1:7073"
TRY_AGAIN = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.RESOURCE_EXHAUSTED)
TRIES = 10
TIMEOUT_SECONDS = 10

# An application would generate the stubs once, when it is built.
with tempfile.TemporaryDirectory() as stubs:
    sources = [f"{PROTO_ROOT}/sluice/v1/{name}.proto" for name in ("admin", "error", "gateway", "metadata", "produce")]
    flags = [f"-I{PROTO_ROOT}", f"--python_out={stubs}", f"--grpc_python_out={stubs}"]
    if protoc.main(["protoc", *flags, *sources]) != 0:
        sys.exit(f"could not generate stubs from {PROTO_ROOT}")
    sys.path.insert(0, stubs)
    from sluice.v1 import admin_pb2, admin_pb2_grpc, gateway_pb2, gateway_pb2_grpc


class Cluster:
    """Sends each call to the next broker, and repeats one that fails for a passing reason."""

    def __init__(self, addresses):
        self._channels = itertools.cycle([grpc.insecure_channel(address) for address in addresses])

    def call(self, action):
        for tries_left in reversed(range(TRIES)):
            try:
                return action(next(self._channels))
            except grpc.RpcError as error:
                if error.code() not in TRY_AGAIN or not tries_left:
                    raise
                time.sleep(0.2)


def gateway(channel):
    return gateway_pb2_grpc.GatewayServiceStub(channel)


def create_topic(cluster, topic):
    request = admin_pb2.CreateTopicRequest(topic=topic, partitions=3)
    try:
        cluster.call(lambda channel: admin_pb2_grpc.AdminServiceStub(channel).CreateTopic(request, TIMEOUT_SECONDS))
    except grpc.RpcError as error:
        if error.code() != grpc.StatusCode.ALREADY_EXISTS:
            raise


def new_publisher(cluster, topic):
    request = gateway_pb2.NewPublisherRequest(topic=topic)
    return cluster.call(lambda channel: gateway(channel).NewPublisher(request, TIMEOUT_SECONDS)).publisher


def publish(cluster, topic, publisher, records):
    """Safe to repeat: every try carries the same publisher id and sequence."""
    request = gateway_pb2.PublishRequest(topic=topic, publisher=publisher, records=records)
    response = cluster.call(lambda channel: gateway(channel).Publish(request, TIMEOUT_SECONDS))
    places = ", ".join(f"{result.partition}@{result.offset}" for result in response.results)
    print(f"sequence {publisher.sequence} is at {places}")
    return response.next


def read_all(cluster, topic):
    """Returns the topic's records. If a stream breaks, the next one resumes where it stopped."""
    request = gateway_pb2.ReadRequest(topic=topic, until_end=True)
    records = []

    def read(channel):
        for response in gateway(channel).Read(request):
            for record in response.records:
                records.append(record)
                request.resume[record.partition] = record.offset + 1

    cluster.call(read)
    return records


def subscribe(cluster, group, topic, handle):
    """Calls handle for each record that the group has not dealt with. If a stream breaks, some may come again."""
    start = gateway_pb2.SubscribeStart(group=group, topics=[topic], until_end=True)

    def be_a_member(channel):
        requests = queue.SimpleQueue()
        requests.put(gateway_pb2.SubscribeRequest(start=start))
        try:
            for response in gateway(channel).Subscribe(iter(requests.get, None)):
                for delivery in response.deliveries:
                    handle(delivery.record)
                    requests.put(gateway_pb2.SubscribeRequest(ack_ids=[delivery.ack_id]))
        finally:
            requests.put(None)

    cluster.call(be_a_member)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--brokers", default=os.environ.get("SLUICE_BROKERS", LOCAL_CLUSTER))
    parser.add_argument("--topic", default="python-orders")
    args = parser.parse_args()
    cluster, Record = Cluster(args.brokers.split(",")), gateway_pb2.Record

    create_topic(cluster, args.topic)
    first = new_publisher(cluster, args.topic)
    orders = [
        Record(key=b"ada", value=b"2 coffees", headers=[gateway_pb2.Header(name="table", value=b"7")]),
        Record(key=b"grace", value=b"1 tea"),
    ]
    publish(cluster, args.topic, first, orders)
    # As if the answer had been lost: another broker gives the same offsets, and writes nothing.
    second = publish(cluster, args.topic, first, orders)
    # A value that is left out is null.
    publish(cluster, args.topic, second, [Record(key=b"ada")])

    for record in sorted(read_all(cluster, args.topic), key=lambda r: (r.partition, r.offset)):
        value = record.value if record.HasField("value") else None
        headers = {header.name: header.value for header in record.headers}
        print(f"{record.partition}@{record.offset} {record.key!r} {value!r} {headers}")

    # The group remembers what it has acknowledged, so its second run finds nothing.
    for run in (1, 2):
        handled = []
        subscribe(cluster, f"{args.topic}-kitchen", args.topic, handled.append)
        print(f"run {run} of the group handled {len(handled)}")


if __name__ == "__main__":
    try:
        main()
    except grpc.RpcError as failure:
        sys.exit(f"{failure.code().name}: {failure.details()}")
