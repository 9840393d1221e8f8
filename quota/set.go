package quota

import (
	"cmp"
	"maps"
	"slices"
)

// Set is a cluster's quotas. It never changes. The empty set is nil.
type Set struct{ rates map[Entity]Rates }

func (s *Set) table() map[Entity]Rates {
	if s == nil {
		return nil
	}
	return s.rates
}

// Len is the number of entities that have a rate.
func (s *Set) Len() int { return len(s.table()) }

// Of returns the rates that are set for that very entity.
func (s *Set) Of(e Entity) Rates { return s.table()[e] }

// With returns the set in which these quotas replace their entities'. One with no rate is removed.
func (s *Set) With(quotas ...Quota) *Set {
	rates := make(map[Entity]Rates, s.Len())
	maps.Copy(rates, s.table())
	for _, q := range quotas {
		if rates[q.Entity] = q.Rates; q.Rates == (Rates{}) {
			delete(rates, q.Entity)
		}
	}
	if len(rates) == 0 {
		return nil
	}
	return &Set{rates}
}

// All returns every quota, in order of precedence and name.
func (s *Set) All() []Quota { return s.Since(nil) }

// Since returns what [Set.With] needs to turn an earlier set into this one, in the order of [Set.All].
func (s *Set) Since(earlier *Set) (changed []Quota) {
	if s == earlier {
		return nil
	}
	for e, rates := range s.table() {
		if earlier.Of(e) != rates {
			changed = append(changed, Quota{e, rates})
		}
	}
	for e := range earlier.table() {
		if s.Of(e) == (Rates{}) {
			changed = append(changed, Quota{Entity: e})
		}
	}
	slices.SortFunc(changed, func(a, b Quota) int { return cmp.Or(a.User.compare(b.User), a.ClientID.compare(b.ClientID)) })
	return changed
}

// Client is who sends or takes bytes.
type Client struct{ User, ID string }

// Find returns the rate that binds a client, or 0, and the entity that has it. The precedence is Kafka's.
func (s *Set) Find(c Client, key Key) (Entity, Rate) {
	for _, user := range namesFor(c.User) {
		for _, id := range namesFor(c.ID) {
			if e := (Entity{user, id}); s.Of(e)[key] != 0 {
				return e, s.Of(e)[key]
			}
		}
	}
	return Entity{}, 0
}

// namesFor returns the parts of an entity that cover a name, the closest first.
func namesFor(text string) [3]Name {
	return [...]Name{{Text: text, Default: text == ""}, {Default: true}, {}}
}
