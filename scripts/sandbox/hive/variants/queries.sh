# shellcheck shell=bash
# Compactions are queries on Tez instead of MapReduce jobs, as in CDP. Only those can rebalance a table.

HIVE_SETTINGS+=(hive.compactor.crud.query.based=true)
