# Alert rules for Sluice. They take one job to be one cluster, with all of its brokers and controllers.
# See docs/monitoring.md. After a change, run .ci/alerts.
groups:
  - name: sluice-availability
    rules:
      - alert: SluicePartitionsOffline
        expr: max by (job) (sluice_cluster_offline_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions have no leader, and can be neither written nor read."
          action: Start the brokers that hold them, and keep their disks. `sluice cluster doctor` names them.

      - alert: SluicePartitionsUnderMinimum
        expr: sum by (job) (sluice_under_min_isr_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions have too few replicas in sync, and refuse writes with acks=all."
          action: Bring the missing brokers back, and stop no other. `sluice cluster doctor` names them.

      # The clause after `unless` is empty when no controller answers at all, so that fires too.
      - alert: SluiceNoActiveController
        expr: count by (job) (sluice_node_info) unless count by (job) (sluice_cluster_partitions)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No controller is active, so no partition can fail over and nothing can be changed.
          action: Start controllers until most of them run. If they do, check that this job scrapes them.

      # A node that is down has no series, so it is known as one of Sluice's by those that it had.
      - alert: SluiceNodeDown
        expr: up == 0 and on (job, instance) last_over_time(sluice_node_info[1d])
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          action: Start the node. If it runs, see why on Prometheus's page of targets.

      - alert: SluiceBrokerOutOfService
        expr: max by (job, broker) (sluice_cluster_broker_state{state!="active"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Broker {{ $labels.broker }} is fenced or draining.
          action: Start it, or check its disk and its way to the controllers. If it is gone for good, decommission it.

      - alert: SluiceControllerCutOff
        expr: sluice_raft_has_leader == 0 and on (job) count by (job) (sluice_cluster_partitions)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The controller at {{ $labels.instance }} does not hear from the active one, so the quorum has less to spare.
          action: Check its peer port and its log. `sluice controller list` shows the quorum.

      - alert: SluiceControllerElections
        expr: max by (job) (changes(sluice_raft_term[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: The controllers keep holding elections.
          action: Look for a slow disk, a starved CPU or lost packets on the controllers.

  - name: sluice-replication
    rules:
      - alert: SluicePartitionsUnderReplicated
        expr: sum by (job) (sluice_under_replicated_partitions) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} partitions have a replica out of sync, and can take one failure fewer."
          action: Find the broker in sluice_follower_lag_seconds, and check that it runs and that its disk and network keep up.

      - alert: SluiceUncleanElection
        expr: sum by (job) (increase(sluice_elections_total{reason="unclean"}[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: A replica that was out of sync has become a leader, so acknowledged records may be lost.
          action: Find the partitions with `sluice cluster events`, and tell the owners of their topics.

      - alert: SluiceISRsKeepShrinking
        expr: sum by (job) (changes(sluice_isr_changes_total{change="shrink"}[30m])) > 10
        labels: {severity: warning}
        annotations:
          summary: Replicas keep falling out of sync.
          action: "`sluice cluster doctor` names the broker. Check its disk and network, or move partitions off it."

      - alert: SluiceMovesNotFinishing
        expr: max by (job) (sluice_cluster_moving_partitions) > 0
        for: 12h
        labels: {severity: warning}
        annotations:
          summary: Partitions have been moving for 12 hours.
          action: See their progress with `sluice partition moves`. Raise the throttle, or start the brokers that they move to.

  - name: sluice-nodes
    rules:
      - alert: SluiceDiskUnfit
        expr: sluice_disk_fit == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The disk of {{ $labels.instance }} is full, failing or stalled, and the broker hands its partitions over.
          action: Read the cause in the broker's log. Make room, or replace the disk.

      - alert: SluiceDiskNearlyFull
        expr: sluice_disk_free_bytes / sluice_disk_size_bytes < 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The disk of {{ $labels.instance }} has {{ $value | humanizePercentage }} left.
          action: Lower retention.ms or retention.bytes of the largest topics, enlarge the disk, or add a broker.

      - alert: SluiceDiskFilling
        expr: predict_linear(sluice_disk_free_bytes[1h], 6 * 3600) < 0 and sluice_disk_free_bytes / sluice_disk_size_bytes < 0.4
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: At this rate the disk of {{ $labels.instance }} is full within 6 hours.
          action: Find the topics that grow in sluice_log_size_bytes, and lower their retention or enlarge the disk.

      - alert: SluiceCertificateExpiring
        expr: sluice_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A certificate in the {{ $labels.store }} for {{ $labels.use }} on {{ $labels.instance }} has less than 7 days left.
          action: Replace the file. The node takes it up without a restart.

      - alert: SluiceMetricsIncomplete
        expr: sluice_scrape_omitted_series > 0 or sluice_scrape_failed_sources > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} leaves series out, so other alerts may stay silent."
          action: Check its disk. If it has too many series, turn metrics.partitions.enable off, or delete unused groups.

  - name: sluice-consumers
    rules:
      # A group whose members keep their offsets elsewhere seems to have read nothing. Leave it out with {group!="NAME"}.
      # Both take the highest over instances, so that they hold when a group's coordinator moves.
      - alert: SluiceGroupBehind
        expr: >-
          max by (job, group, topic, lane) (sluice_group_lag_seconds) > 600
          and on (job, group) max by (job, group) (sluice_group_members) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Group {{ $labels.group }} is {{ $value | humanizeDuration }} behind in {{ $labels.topic }}.
          action: Find the partitions with `sluice group describe`. Mend the member that is stuck, or add members.

      # A group that has had no member for a day is taken to be out of use.
      - alert: SluiceGroupStopped
        expr: >-
          max by (job, group) (sluice_group_lag_seconds) > 600
          and max by (job, group) (sluice_group_members) == 0
          and max by (job, group) (max_over_time(sluice_group_members[1d])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Group {{ $labels.group }} has no members, and records have waited for it for {{ $value | humanizeDuration }}.
          action: Start its consumers before retention removes the records. If it is out of use, delete it.

      - alert: SluiceGroupKeepsRebalancing
        expr: max by (job, group) (sluice_group_rebalancing_seconds) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Group {{ $labels.group }} has not been stable for 10 minutes.
          action: Look in `sluice group describe` for a member that keeps restarting or does not give partitions up.

      - alert: SluiceTransactionOpenTooLong
        expr: max by (job) (sluice_oldest_open_transaction_seconds) > 300
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A transaction has been open for {{ $value | humanizeDuration }}, and holds back read_committed consumers.
          action: Find it with `sluice txn list`. Mend its producer, or end it with `sluice txn abort`.
