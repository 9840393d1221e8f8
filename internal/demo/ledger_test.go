package demo

import (
	"testing"

	"github.com/sluicemq/sluice/client"
)

func TestTheCheckFindsEachKindOfFault(t *testing.T) {
	for name, c := range map[string]struct {
		orders  []int
		first   client.Offset
		correct bool
	}{
		"all there": {orders: []int{0, 1, 2}, correct: true},
		"lost":      {orders: []int{0, 2}},
		"cut off":   {orders: []int{0, 1}},
		"twice":     {orders: []int{0, 1, 1, 2}},
		"swapped":   {orders: []int{0, 2, 1}},
		"one more":  {orders: []int{0, 1, 2, 3}},
		"moved":     {orders: []int{0, 1, 2}, first: 1},
	} {
		l := ledger{offsets: []client.Offset{0, 1, 2}}
		err := l.check(func(yield func(client.Message, error) bool) {
			for i, number := range c.orders {
				if !yield(client.Message{Offset: c.first + client.Offset(i), Value: order(number)}, nil) {
					return
				}
			}
		})
		if (err == nil) != c.correct {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
