package command

import (
	"bufio"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// Ask returns an error unless the user answers yes.
func Ask(cmd *cobra.Command, question string) error {
	_, _ = fmt.Fprint(cmd.ErrOrStderr(), question, " [y/N] ")
	answers := make(chan string, 1)
	go func() { // a read from a terminal cannot be called off, so this may last until the process exits
		answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case <-cmd.Context().Done():
		return cmd.Context().Err()
	case answer := <-answers:
		if answer != "y" && answer != "yes" {
			return errors.New("the answer was not yes, so nothing was changed")
		}
		return nil
	}
}
