# Each case lists every alert that fires at a time, so one that fires needlessly fails it too.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy cluster is silent
    interval: 1m
    input_series:
      - {series: 'up{job="s", instance="b1"}', values: 1x60}
      - {series: 'up{job="other", instance="web"}', values: 0x60}
      - {series: 'sluice_node_info{job="s", instance="b1"}', values: 1x60}
      - {series: 'sluice_cluster_partitions{job="s", instance="c1"}', values: 6x60}
      - {series: 'sluice_cluster_offline_partitions{job="s", instance="c1"}', values: 0x60}
      - {series: 'sluice_cluster_broker_state{job="s", instance="c1", broker="1", state="active"}', values: 1x60}
      - {series: 'sluice_cluster_broker_state{job="s", instance="c1", broker="1", state="fenced"}', values: 0x60}
      - {series: 'sluice_raft_has_leader{job="s", instance="c1"}', values: 1x60}
      - {series: 'sluice_raft_term{job="s", instance="c1"}', values: 2x60}
      - {series: 'sluice_under_min_isr_partitions{job="s", instance="b1"}', values: 0x60}
      - {series: 'sluice_disk_fit{job="s", instance="b1"}', values: 1x60}
      - {series: 'sluice_disk_size_bytes{job="s", instance="b1"}', values: 100x60}
      - {series: 'sluice_disk_free_bytes{job="s", instance="b1"}', values: 30x60}
      - {series: 'sluice_group_members{job="s", instance="b1", group="g"}', values: 1x60}
      - {series: 'sluice_group_lag_seconds{job="s", instance="b1", group="g", topic="t"}', values: 3x60}
      - {series: 'sluice_group_rebalancing_seconds{job="s", instance="b1", group="g"}', values: 0x60}
      - {series: 'sluice_oldest_open_transaction_seconds{job="s", instance="b1"}', values: 1x60}
    promql_expr_test:
      - eval_time: 60m
        expr: &firing count by (alertname, instance, broker, group) (ALERTS{alertstate="firing"})
        exp_samples: []

  - name: a rolling restart is silent
    interval: 1m
    input_series:
      - {series: 'up{job="s", instance="b1"}', values: 1 0 0 1x20}
      - {series: 'sluice_node_info{job="s", instance="b1"}', values: 1 stale _ 1x20}
      - {series: 'sluice_cluster_broker_state{job="s", instance="c1", broker="1", state="fenced"}', values: 0 1 1 0x20}
      - {series: 'sluice_cluster_partitions{job="s", instance="c1"}', values: 6x60}
      - {series: 'sluice_under_replicated_partitions{job="s", instance="b2"}', values: 0 9x6 0x20}
      - {series: 'sluice_isr_changes_total{job="s", instance="c1", change="shrink"}', values: 0 900 900 1800 1800 2700x20}
    promql_expr_test:
      - eval_time: 2m
        expr: *firing
        exp_samples: []
      - eval_time: 7m
        expr: *firing
        exp_samples: []
      - eval_time: 20m
        expr: *firing
        exp_samples: []

  - name: brokers are lost
    interval: 1m
    input_series:
      - {series: 'up{job="s", instance="b1"}', values: 1 0x20}
      - {series: 'sluice_node_info{job="s", instance="b1"}', values: 1 stale}
      - {series: 'sluice_cluster_partitions{job="s", instance="c1"}', values: 6x60}
      - {series: 'sluice_cluster_broker_state{job="s", instance="c1", broker="1", state="fenced"}', values: 0 1x20}
      - {series: 'sluice_cluster_offline_partitions{job="s", instance="c1"}', values: 0 2x20}
      - {series: 'sluice_under_min_isr_partitions{job="s", instance="b2"}', values: 0 3x20}
      - {series: 'sluice_under_replicated_partitions{job="s", instance="b2"}', values: 0 3x20}
    promql_expr_test:
      - eval_time: 1m
        expr: *firing
        exp_samples: []
      - eval_time: 2m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="SluicePartitionsOffline"}', value: 1}
          - {labels: '{alertname="SluicePartitionsUnderMinimum"}', value: 1}
      - eval_time: 11m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="SluicePartitionsOffline"}', value: 1}
          - {labels: '{alertname="SluicePartitionsUnderMinimum"}', value: 1}
          - {labels: '{alertname="SluicePartitionsUnderReplicated"}', value: 1}
          - {labels: '{alertname="SluiceNodeDown", instance="b1"}', value: 1}
          - {labels: '{alertname="SluiceBrokerOutOfService", broker="1"}', value: 1}

  - name: the controllers lose their quorum
    interval: 1m
    input_series:
      - {series: 'sluice_node_info{job="s", instance="b1"}', values: 1x20}
      - {series: 'sluice_cluster_partitions{job="s", instance="c1"}', values: 6 stale}
      - {series: 'sluice_raft_has_leader{job="s", instance="c1"}', values: 1 0x20}
    promql_expr_test:
      - eval_time: 1m
        expr: *firing
        exp_samples: []
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="SluiceNoActiveController"}', value: 1}

  - name: one controller is cut off, and elections go on
    interval: 1m
    input_series:
      - {series: 'sluice_cluster_partitions{job="s", instance="c1"}', values: 6x60}
      - {series: 'sluice_raft_has_leader{job="s", instance="c2"}', values: 0x20}
      - {series: 'sluice_raft_term{job="s", instance="c1"}', values: 1+1x20}
    promql_expr_test:
      - eval_time: 4m
        expr: *firing
        exp_samples: []
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="SluiceControllerCutOff", instance="c2"}', value: 1}
          - {labels: '{alertname="SluiceControllerElections"}', value: 1}

  - name: a replica keeps falling behind
    interval: 1m
    input_series:
      - {series: 'sluice_isr_changes_total{job="s", instance="c1", change="shrink"}', values: 0+1x20}
    promql_expr_test:
      - eval_time: 10m
        expr: *firing
        exp_samples: []
      - eval_time: 11m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="SluiceISRsKeepShrinking"}', value: 1}

  - name: a clean election is followed by an unclean one
    interval: 1m
    input_series:
      - {series: 'sluice_elections_total{job="s", instance="c1", reason="broker_fenced"}', values: 0 5x30}
      - {series: 'sluice_elections_total{job="s", instance="c1", reason="unclean"}', values: 0x4 1x30}
    promql_expr_test:
      - eval_time: 4m
        expr: *firing
        exp_samples: []
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="SluiceUncleanElection"}', value: 1}

  - name: a move does not end
    interval: 1m
    input_series:
      - {series: 'sluice_cluster_moving_partitions{job="s", instance="c1"}', values: 1x730}
    promql_expr_test:
      - eval_time: 11h
        expr: *firing
        exp_samples: []
      - eval_time: 12h
        expr: *firing
        exp_samples:
          - {labels: '{alertname="SluiceMovesNotFinishing"}', value: 1}

  - name: a disk fills and fails
    interval: 1m
    input_series:
      - {series: 'sluice_disk_size_bytes{job="s", instance="b1"}', values: 1000x100}
      - {series: 'sluice_disk_free_bytes{job="s", instance="b1"}', values: 390-4x90}
      - {series: 'sluice_disk_fit{job="s", instance="b1"}', values: 1x84 0x10}
    promql_expr_test:
      - eval_time: 20m
        expr: *firing
        exp_samples: []
      - eval_time: 40m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="SluiceDiskFilling", instance="b1"}', value: 1}
      - eval_time: 90m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="SluiceDiskFilling", instance="b1"}', value: 1}
          - {labels: '{alertname="SluiceDiskNearlyFull", instance="b1"}', value: 1}
          - {labels: '{alertname="SluiceDiskUnfit", instance="b1"}', value: 1}

  - name: a certificate nears its end
    interval: 1m
    input_series:
      - {series: 'sluice_certificate_expiry_timestamp_seconds{job="s", instance="b1", use="peers", store="keystore"}', values: 605400x30}
    promql_expr_test:
      - eval_time: 15m
        expr: *firing
        exp_samples: []
      - eval_time: 25m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="SluiceCertificateExpiring", instance="b1"}', value: 1}

  - name: a scrape is cut short
    interval: 1m
    input_series:
      - {series: 'sluice_scrape_omitted_series{job="s", instance="b1"}', values: 0x20}
      - {series: 'sluice_scrape_failed_sources{job="s", instance="b1"}', values: 1x20}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples: []
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="SluiceMetricsIncomplete", instance="b1"}', value: 1}

  - name: a group stays behind while its coordinator moves
    interval: 1m
    input_series:
      - {series: 'sluice_group_members{job="s", instance="b1", group="g"}', values: 2x4 stale}
      - {series: 'sluice_group_lag_seconds{job="s", instance="b1", group="g", topic="t"}', values: 700x4 stale}
      - {series: 'sluice_group_members{job="s", instance="b2", group="g"}', values: _x5 2x10}
      - {series: 'sluice_group_lag_seconds{job="s", instance="b2", group="g", topic="t"}', values: _x5 700x10}
    promql_expr_test:
      - eval_time: 9m
        expr: *firing
        exp_samples: []
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="SluiceGroupBehind", group="g"}', value: 1}

  - name: a group stops, beside one that is out of use
    interval: 1m
    input_series:
      - {series: 'sluice_group_members{job="s", instance="b1", group="g"}', values: 2 0x30}
      - {series: 'sluice_group_lag_seconds{job="s", instance="b1", group="g", topic="t"}', values: 0+60x30}
      - {series: 'sluice_group_members{job="s", instance="b1", group="old"}', values: 0x30}
      - {series: 'sluice_group_lag_seconds{job="s", instance="b1", group="old", topic="t"}', values: 90000+60x30}
    promql_expr_test:
      - eval_time: 20m
        expr: *firing
        exp_samples: []
      - eval_time: 21m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="SluiceGroupStopped", group="g"}', value: 1}

  - name: a group never settles, and a transaction never ends
    interval: 1m
    input_series:
      - {series: 'sluice_group_rebalancing_seconds{job="s", instance="b1", group="g"}', values: 5x20}
      - {series: 'sluice_oldest_open_transaction_seconds{job="s", instance="b1"}', values: 0+60x20}
    promql_expr_test:
      - eval_time: 6m
        expr: *firing
        exp_samples: []
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="SluiceGroupKeepsRebalancing", group="g"}', value: 1}
          - {labels: '{alertname="SluiceTransactionOpenTooLong"}', value: 1}

  - name: a summary has the facts
    interval: 1m
    input_series:
      - {series: 'sluice_group_members{job="s", instance="b1", group="billing"}', values: 2x10}
      - {series: 'sluice_group_lag_seconds{job="s", instance="b1", group="billing", topic="orders", lane="low"}', values: 750x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: SluiceGroupBehind
        exp_alerts:
          - exp_labels: {severity: warning, job: s, group: billing, topic: orders, lane: low}
            exp_annotations:
              summary: Group billing is 12m 30s behind in orders.
              action: Find the partitions with `sluice group describe`. Mend the member that is stuck, or add members.
