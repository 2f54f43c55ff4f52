# Run with: promtool test rules deploy/prometheus-alerts_test.yml
rule_files: [prometheus-alerts.yml]
tests:
  - name: one Tell to a full mailbox is noticed, and forgotten later
    interval: 1m
    input_series:
      - series: beacon_non_deliveries_total{job="beacon",instance="a",reason="at_quota"}
        values: 0x5 1x60
      - series: beacon_non_deliveries_total{job="beacon",instance="a",reason="not_issued"}
        values: 0+1x65
    alert_rule_test:
      - {eval_time: 5m, alertname: BeaconMailboxFull}
      - eval_time: 7m
        alertname: BeaconMailboxFull
        exp_alerts:
          - exp_labels: {job: beacon, instance: a, reason: at_quota, severity: warning}
            exp_annotations: {summary: "a: A full mailbox refuses Tells"}
      - {eval_time: 60m, alertname: BeaconMailboxFull}

  - name: a flood that stops at half a mailbox is noticed
    interval: 1m
    input_series:
      - series: beacon_non_deliveries_total{job="beacon",instance="a",reason="over_share"}
        values: 0x5 1x60
    alert_rule_test:
      - eval_time: 7m
        alertname: BeaconSenderOverShare
        exp_alerts:
          - exp_labels: {job: beacon, instance: a, reason: over_share, severity: warning}
            exp_annotations: {summary: "a: A half-full mailbox refuses a sender who has had its share"}

  - name: a refused Ping or Peek is noticed
    interval: 1m
    input_series:
      - series: beacon_legacy_refused_total{job="beacon",instance="a"}
        values: 0x5 1x5
    alert_rule_test:
      - {eval_time: 5m, alertname: BeaconRefusingPingAndPeek}
      - eval_time: 7m
        alertname: BeaconRefusingPingAndPeek
        exp_alerts:
          - exp_labels: {job: beacon, instance: a, severity: warning}
            exp_annotations: {summary: "a: Clients that use Ping and Peek get no mail"}

  - name: a sender beyond its allowance is noticed
    interval: 1m
    input_series:
      - series: beacon_non_deliveries_total{job="beacon",instance="a",reason="over_allowance"}
        values: 0x5 1x5
    alert_rule_test:
      - {eval_time: 5m, alertname: BeaconSenderOverAllowance}
      - eval_time: 7m
        alertname: BeaconSenderOverAllowance
        exp_alerts:
          - exp_labels: {job: beacon, instance: a, reason: over_allowance, severity: warning}
            exp_annotations: {summary: "a: A sender has used its daily allowance"}

  - name: lost log lines are noticed
    interval: 1m
    input_series:
      - series: beacon_log_lines_dropped_total{job="beacon",instance="a"}
        values: 0x5 3x5
    alert_rule_test:
      - {eval_time: 5m, alertname: BeaconLogLinesDropped}
      - eval_time: 7m
        alertname: BeaconLogLinesDropped
        exp_alerts:
          - exp_labels: {job: beacon, instance: a, severity: warning}
            exp_annotations: {summary: "a: Lines of the log are being lost"}

  - name: a file system that reports no size is not filling
    interval: 1m
    input_series:
      - series: beacon_free_disk_bytes{job="beacon",instance="sizeless"}
        values: 0x60
      - series: beacon_free_disk_bytes{job="beacon",instance="filling"}
        values: 10000-10x60
      - series: beacon_min_free_disk_bytes{job="beacon",instance="sizeless"}
        values: 100x60
      - series: beacon_min_free_disk_bytes{job="beacon",instance="filling"}
        values: 100x60
    alert_rule_test:
      - eval_time: 60m
        alertname: BeaconDiskFilling
        exp_alerts:
          - exp_labels: {job: beacon, instance: filling, severity: warning}
            exp_annotations: {summary: "filling: The disk will reach its floor within a day"}

  - name: buffers that a memory limit has shrunk can be full
    interval: 1m
    input_series:
      - series: beacon_buffered_reply_bytes{job="beacon",instance="a"}
        values: 15000000x20
      - series: beacon_buffer_max_bytes{job="beacon",instance="a"}
        values: 16000000x20
    alert_rule_test:
      - eval_time: 15m
        alertname: BeaconOverloaded
        exp_alerts:
          - exp_labels: {job: beacon, instance: a, severity: warning}
            exp_annotations: {summary: "a: The commit queue or the reply buffers are full"}

  - name: each trouble of a cluster fires on its node, and a sound node with one failover is quiet
    interval: 1m
    input_series:
      - {series: 'beacon_cluster_silence_seconds{job="beacon",instance="ill"}', values: 20x30}
      - {series: 'beacon_cluster_silence_seconds{job="beacon",instance="sound"}', values: 1x30}
      - {series: 'beacon_cluster_journal_replicas{job="beacon",instance="ill"}', values: 3x30}
      - {series: 'beacon_cluster_journal_replicas{job="beacon",instance="sound"}', values: 3x30}
      - {series: 'beacon_cluster_journal_current_replicas{job="beacon",instance="ill"}', values: 2x30}
      - {series: 'beacon_cluster_journal_current_replicas{job="beacon",instance="sound"}', values: 3x30}
      - {series: 'beacon_cluster_nodes{job="beacon",instance="ill"}', values: 1x30}
      - {series: 'beacon_cluster_nodes{job="beacon",instance="sound"}', values: 3x30}
      - {series: 'beacon_cluster_lag_entries{job="beacon",instance="ill"}', values: 5000x30}
      - {series: 'beacon_cluster_lag_entries{job="beacon",instance="sound"}', values: 3x30}
      - {series: 'beacon_cluster_settings_differ{job="beacon",instance="ill"}', values: 1x30}
      - {series: 'beacon_cluster_settings_differ{job="beacon",instance="sound"}', values: 0x30}
      - {series: 'beacon_cluster_claims_total{job="beacon",instance="ill"}', values: 0+1x30}
      - {series: 'beacon_cluster_claims_total{job="beacon",instance="sound"}', values: 0x20 1x9}
      - {series: 'beacon_cluster_journal_faults_total{job="beacon",instance="ill"}', values: 0x20 1x9}
      - {series: 'beacon_cluster_journal_faults_total{job="beacon",instance="sound"}', values: 0x30}
    alert_rule_test:
      - eval_time: 25m
        alertname: BeaconClusterOutOfTouch
        exp_alerts:
          - exp_labels: {job: beacon, instance: ill, severity: critical}
            exp_annotations: {summary: "ill: The node is out of touch with its cluster"}
      - eval_time: 25m
        alertname: BeaconClusterReplicaMissing
        exp_alerts:
          - exp_labels: {job: beacon, instance: ill, severity: warning}
            exp_annotations: {summary: "ill: The journal lacks a current replica"}
      - eval_time: 25m
        alertname: BeaconClusterNodeAlone
        exp_alerts:
          - exp_labels: {job: beacon, instance: ill, severity: warning}
            exp_annotations: {summary: "ill: The node hears no other"}
      - eval_time: 25m
        alertname: BeaconClusterLagging
        exp_alerts:
          - exp_labels: {job: beacon, instance: ill, severity: warning}
            exp_annotations: {summary: "ill: The node is far behind the others"}
      - eval_time: 25m
        alertname: BeaconClusterSettingsDiffer
        exp_alerts:
          - exp_labels: {job: beacon, instance: ill, severity: warning}
            exp_annotations: {summary: "ill: Nodes differ in their quota"}
      - eval_time: 25m
        alertname: BeaconClusterFlapping
        exp_alerts:
          - exp_labels: {job: beacon, instance: ill, severity: warning}
            exp_annotations: {summary: "ill: The node keeps becoming the active one"}
      - eval_time: 25m
        alertname: BeaconClusterJournalDamaged
        exp_alerts:
          - exp_labels: {job: beacon, instance: ill, severity: critical}
            exp_annotations: {summary: "ill: A replica of the journal is damaged"}
