package cluster

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/terminal"
)

type clusterVersionJSON struct {
	MetadataVersion client.MetadataVersion `json:"metadataVersion"`
	// Supported is the highest version that every node is known to support.
	Supported       client.MetadataVersion `json:"supportedByAll"`
	Nodes           []releaseJSON          `json:"nodes"`
	ControllerError string                 `json:"controllerError,omitempty"`
}

// releaseJSON has zeros for a controller that did not answer.
type releaseJSON struct {
	ID      id.Node                `json:"id"`
	Role    id.Role                `json:"role"`
	Release string                 `json:"release"`
	Min     client.MetadataVersion `json:"minMetadataVersion"`
	Max     client.MetadataVersion `json:"maxMetadataVersion"`
}

func releasesAsJSON[ID client.BrokerID | client.ControllerID](role id.Role, releases []client.NodeRelease[ID]) (list []releaseJSON) {
	for _, r := range releases {
		list = append(list, releaseJSON{id.Node(r.ID), role, r.Release, r.Min, r.Max})
	}
	return list
}

func clusterVersionAsJSON(v client.ClusterVersion) clusterVersionJSON {
	described := clusterVersionJSON{
		MetadataVersion: v.Metadata, Supported: v.Metadata,
		Nodes: slices.Concat(releasesAsJSON(id.RoleController, v.Controllers), releasesAsJSON(id.RoleBroker, v.Brokers)),
	}
	if v.ControllerErr != nil {
		described.ControllerError = v.ControllerErr.Error()
	} else if len(described.Nodes) > 0 {
		least := slices.MinFunc(described.Nodes, func(a, b releaseJSON) int { return int(a.Max) - int(b.Max) })
		described.Supported = max(v.Metadata, least.Max)
	}
	return described
}

func newClusterVersionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Show the metadata version, and each node's release",
		Long: `Show the cluster's metadata version, and for each node its release and the metadata
versions that it supports. A broker that is down is shown as it last ran.`,
		Example:           `  sluice cluster version`,
		Args:              command.Takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cluster, out := connect.AddFlags(cmd, connect.AnAnswer), command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return cluster.Administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			v, err := admin.ClusterVersion(ctx)
			if err != nil {
				return err
			} else if *out == command.OutputJSON {
				return command.PrintJSON(cmd, clusterVersionAsJSON(v))
			}
			return printClusterVersion(cmd, clusterVersionAsJSON(v))
		})
	}
	return cmd
}

func printClusterVersion(cmd *cobra.Command, v clusterVersionJSON) error {
	overview, nodes := terminal.NewTable(), terminal.NewTable("NODE", "ROLE", "RELEASE", "SUPPORTS")
	overview.Add("Metadata version:", fmt.Sprint(v.MetadataVersion))
	for _, n := range v.Nodes {
		supports := fmt.Sprintf("%d-%d", n.Min, n.Max)
		switch n.Max {
		case 0:
			supports = "no answer"
		case n.Min:
			supports = fmt.Sprint(n.Max)
		}
		nodes.Add(fmt.Sprint(n.ID), string(n.Role), n.Release, supports)
	}
	err := command.PrintTables(cmd, overview, nodes)
	if v.ControllerError != "" {
		command.Notef(cmd, "The controllers are not listed: %s", v.ControllerError)
	} else if v.Supported > v.MetadataVersion {
		command.Notef(cmd, `Every node supports %d. "sluice cluster upgrade --to %[1]d" raises the cluster to it.`, v.Supported)
	}
	return err
}

func newClusterUpgradeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "upgrade",
		Short: "Raise the metadata version, once every node supports it",
		Long: `Raise the cluster's metadata version, which turns on the features of a new release.
It is refused, with their names, while any nodes are not known to support it.

This cannot be undone: releases that lack the version can no longer run in the cluster.`,
		Example: `  sluice cluster upgrade --dry-run
  sluice cluster upgrade`,
		Args:              command.Takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var to int
	cmd.Flags().Var(command.AtLeast(1, &to), "to", "the new metadata version (default the highest that any node supports)")
	dryRun := cmd.Flags().Bool("dry-run", false, "check the upgrade, and change nothing")
	cluster, out := connect.AddFlags(cmd, connect.AnAnswer), command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return cluster.Administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			switch u, err := admin.UpgradeCluster(ctx, client.Upgrade{To: client.MetadataVersion(to), ValidateOnly: *dryRun}); {
			case err != nil:
				return err
			case *out == command.OutputJSON:
				return command.PrintJSON(cmd, struct {
					DryRun bool                   `json:"dryRun"`
					From   client.MetadataVersion `json:"from"`
					To     client.MetadataVersion `json:"to"`
				}{*dryRun, u.From, u.To})
			case u.From == u.To:
				command.Notef(cmd, "The metadata version is %d already; there is nothing to raise.", u.To)
			case *dryRun:
				command.Notef(cmd, "Every node supports metadata version %d. This was a dry run: it is still %d.", u.To, u.From)
			default:
				command.Notef(cmd, "Raised the metadata version from %d to %d.", u.From, u.To)
			}
			return nil
		})
	}
	return cmd
}
