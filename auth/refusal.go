package auth

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/sluicemq/sluice/acl"
	"github.com/sluicemq/sluice/errcode"
)

func refusalCode(kind acl.ResourceType) errcode.Code {
	switch kind {
	case acl.Topic:
		return errcode.TopicAuthorizationFailed
	case acl.Group:
		return errcode.GroupAuthorizationFailed
	case acl.TransactionalID:
		return errcode.TransactionalIDAuthorizationFailed
	default:
		return errcode.ClusterAuthorizationFailed
	}
}

// refusal does not quote a rule that denies, since the caller may have no right to see the rules.
func refusal(c *Caller, op Operation, r Resource, d acl.Decision) error {
	code := refusalCode(r.Type)
	if c == nil {
		return errcode.New(code, "a caller that is not known has no right to %s on %s", op, r)
	}
	what := fmt.Sprintf("%.*q is not allowed the operation %s on %s", acl.MaxTextSize, c.Principal, op, r)
	if op == Describe && r.Type == acl.Topic && d.Rule == nil {
		what += " (read and write each include it)" // a client looks a topic up first, and wants more than that
	}
	flags, ok := commandFlags(c.Principal, op, r)
	switch {
	case !ok:
		return errcode.New(code, "%s", what)
	case d.Rule == nil:
		return errcode.New(code, "%s; an administrator can allow it with: sluice acl add %s", what, flags)
	case c.Host.IsValid():
		flags += " --host " + c.Host.Unmap().WithZone("").String()
	}
	return errcode.New(code, "%s, because a rule denies it; an administrator can find the rule to remove with: sluice acl check %s", what, flags)
}

// commandFlags is false if the names cannot be pasted into a shell, or would there mean more than themselves.
func commandFlags(p Principal, op Operation, r Resource) (string, bool) {
	who, whoOK := shellWord(string(p))
	name, nameOK := shellWord(r.Name)
	flags := fmt.Sprintf("--principal %s --operation %s --%s", who, op, r.Type)
	if r.Type != acl.Cluster {
		flags += " " + name
	}
	return flags, whoOK && nameOK && p != acl.Everyone && r.Name != acl.Wildcard
}

func shellWord(text string) (string, bool) {
	if text == "" || len(text) > acl.MaxTextSize || strings.ContainsFunc(text, func(r rune) bool { return !pastable(r) }) {
		return "", false
	}
	if strings.Trim(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-:@/") == "" {
		return text, true
	}
	return "'" + text + "'", true
}

// pastable reports whether a character means itself between single quotes in every shell.
func pastable(r rune) bool {
	return unicode.IsPrint(r) && r != unicode.ReplacementChar && r != '\'' && r != '\\'
}
