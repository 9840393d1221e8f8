package config

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/internal/id"
)

// baseAndName matches 100+broker-2. A bare number after the plus is a name too, for a pod's index label.
var baseAndName = regexp.MustCompile(`^([0-9]{1,10})\+(?:[A-Za-z0-9._-]*-)?([0-9]{1,10})$`)

// addOrdinal turns BASE+NAME into the sum of BASE and the number that ends NAME, so that the pods of a StatefulSet
// get their ids and ports from one template. Any other text comes back as it is.
func addOrdinal(text string) (string, error) {
	if strings.Index(text, "+") <= 0 {
		return text, nil
	}
	match := baseAndName.FindStringSubmatch(text)
	if match == nil {
		return "", fmt.Errorf("%.200q must have the form BASE+NAME, with a NAME that ends in a dash and a number, such as 100+broker-2", text)
	}
	base, _ := strconv.ParseInt(match[1], 10, 64) // ten digits always fit
	ordinal, _ := strconv.ParseInt(match[2], 10, 64)
	return strconv.FormatInt(base+ordinal, 10), nil
}

// addOrdinalToPort applies [addOrdinal] to the port of a host:port.
func addOrdinalToPort(address string) (string, error) {
	start := strings.LastIndex(address, ":") + 1
	port, err := addOrdinal(address[start:])
	return address[:start] + port, err
}

// nodeID finishes the row of node.id.
func (s Setting) nodeID() Setting {
	number := s.integer(0, math.MaxInt32, func(n *Node, v int64) { n.ID = id.Node(v) })
	return s.parsed(number.Allowed+", or BASE+NAME", func(n *Node, text string) error {
		sum, err := addOrdinal(text)
		if err != nil {
			return err
		}
		return number.set(n, sum)
	})
}
