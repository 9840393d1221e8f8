# The controllers' settings; see docs/settings.md. Ids and addresses are in the StatefulSet.
logger.format: json
