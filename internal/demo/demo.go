// Package demo shows what Sluice promises, on a throw-away cluster of real processes.
//
// Every finding that it reports has been checked against the cluster, and a check that fails ends the story
// with an error. The processes and their data are gone when [Run] returns, however it returns.
package demo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"
)

// stepTimeout bounds each step. On an idle machine the slowest takes a few seconds.
const stepTimeout = time.Minute

// An Audience is told the story as it happens.
type Audience interface {
	// Begin announces a step, numbered from 1.
	Begin(number, steps int, title string) error
	// Found says what the present step has shown.
	Found(finding string) error
}

type step struct {
	title string
	run   func(ctx context.Context) (finding string, err error)
}

// Run tells the story. Binary is the sluice program, or empty for the running one.
func Run(ctx context.Context, binary string, audience Audience) (err error) {
	dir, err := os.MkdirTemp("", "sluice-demo-")
	if err != nil {
		return err
	}
	s := &story{dir: dir, binary: binary}
	defer func() { err = errors.Join(err, s.close(), os.RemoveAll(dir)) }()
	steps := s.steps()
	for i, step := range steps {
		if err := audience.Begin(i+1, len(steps), step.title); err != nil {
			return err
		}
		stepCtx, cancel := context.WithTimeout(ctx, stepTimeout)
		finding, err := step.run(stepCtx)
		cancel()
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			return fmt.Errorf("step %d failed: %w", i+1, err)
		}
		if err := audience.Found(finding); err != nil {
			return err
		}
	}
	return nil
}
