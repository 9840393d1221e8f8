# The brokers' settings; see docs/settings.md. Ids and addresses are in the StatefulSet.
logger.format: json
# Given, so that a topic made while the first brokers are still starting does not get fewer replicas for good.
default.replication.factor: 3
offsets.topic.replication.factor: 3
transaction.state.log.replication.factor: 3
