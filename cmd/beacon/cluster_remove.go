package main

import (
	"context"
	"fmt"
)

type clusterRemoveVerb struct {
	clusterFlags
	Name string `arg:"" help:"The node's name, as beacon cluster status shows it."`
}

func (*clusterRemoveVerb) Help() string {
	return `A cluster remembers each node that has joined it, and beacon cluster status fails while one is down. This has it forget a node that is gone for good. No mail is removed, and the node is a member again if it is ever started.

Examples:

    beacon cluster remove --cluster-file cluster.json host4:50011`
}

func (v *clusterRemoveVerb) Validate() error { return v.checkCluster() }

func (v *clusterRemoveVerb) Run(ctx context.Context) error {
	c, err := v.connect(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	if err := c.RemoveMember(ctx, v.Name); err != nil {
		return err
	}
	_, err = fmt.Printf("%s is no longer a member.\n", v.Name)
	return err
}
