package quota_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/quota"
)

var (
	alice, app   = quota.Name{Text: "alice"}, quota.Name{Text: "app"}
	anyone, none = quota.Name{Default: true}, quota.Name{}
)

func writes(user, id quota.Name, rate quota.Rate) quota.Quota {
	return quota.Quota{Entity: quota.Entity{User: user, ClientID: id}, Rates: quota.Rates{quota.Produce: rate}}
}

func setOf(quotas ...quota.Quota) *quota.Set { return (*quota.Set)(nil).With(quotas...) }

func TestPrecedenceIsKafkas(t *testing.T) {
	order := []quota.Quota{
		writes(alice, app, 1), writes(alice, anyone, 2), writes(alice, none, 3), writes(anyone, app, 4),
		writes(anyone, anyone, 5), writes(anyone, none, 6), writes(none, app, 7), writes(none, anyone, 8),
	}
	reads := quota.Quota{Entity: order[7].Entity, Rates: quota.Rates{8, 9}}
	set, client := setOf(order...), quota.Client{User: "alice", ID: "app"}
	if !slices.Equal(set.All(), order) {
		t.Errorf("the order is %v", set.All())
	}
	if _, rate := set.With(reads).Find(client, quota.Fetch); rate != 9 {
		t.Errorf("closer quotas on writes left a rate of %d for reads", rate)
	}
	if _, rate := set.Find(quota.Client{User: "alice"}, quota.Produce); rate != 2 {
		t.Errorf("a client without an id got quota %d", rate)
	}
	for _, q := range order {
		if e, rate := set.Find(client, quota.Produce); e != q.Entity || rate != q.Rates[quota.Produce] {
			t.Errorf("got %s, want %s", e, q.Entity)
		}
		next := set.With(quota.Quota{Entity: q.Entity})
		if got := set.With(next.Since(set)...); !slices.Equal(got.All(), next.All()) {
			t.Errorf("the difference gave %v, want %v", got.All(), next.All())
		}
		set = next
	}
	if set != nil {
		t.Error("the empty set is not nil")
	}
}

func TestBadChangesAreRefused(t *testing.T) {
	one := quota.Rates{1}
	for text, c := range map[string]quota.Change{
		"needs a user":    {Set: one},
		"no rate":         {Entity: quota.Entity{User: alice}},
		"is -1":           {Entity: quota.Entity{User: alice}, Set: quota.Rates{-1}},
		"from 1 to":       {Entity: quota.Entity{User: alice}, Set: quota.Rates{quota.MaxRate + 1}},
		"set and removed": {Entity: quota.Entity{User: alice}, Set: one, Remove: [2]bool{true}},
		`without "User:"`: {Entity: quota.Entity{User: quota.Name{Text: "User:a"}}, Set: one},
		"default":         {Entity: quota.Entity{User: quota.Name{Text: "a", Default: true}}, Set: one},
		"longer":          {Entity: quota.Entity{ClientID: quota.Name{Text: strings.Repeat("a", 256)}}, Set: one},
		"printed":         {Entity: quota.Entity{ClientID: quota.Name{Text: "a\xff"}}, Set: one},
	} {
		if err := c.Check(); !errors.Is(err, errcode.InvalidRequest) || !strings.Contains(err.Error(), text) {
			t.Errorf("want %q, got %v", text, err)
		}
	}
}
