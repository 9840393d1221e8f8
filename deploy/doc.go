// Package deploy has no code. Its tests hold the alert rules and the dashboard to the table of metrics.
package deploy
