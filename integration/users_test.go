package integration

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/errcode"
)

type (
	scramUpsertion = kmsg.AlterUserSCRAMCredentialsRequestUpsertion
	scramDeletion  = kmsg.AlterUserSCRAMCredentialsRequestDeletion
)

func upsertionOf(name string) scramUpsertion {
	return scramUpsertion{Name: name, Mechanism: 1, Iterations: 4096, Salt: []byte("salt"), SaltedPassword: make([]byte, 32)}
}

func (k *kafkaConn) alterUser(set []scramUpsertion, remove ...scramDeletion) int16 {
	k.t.Helper()
	results := kafkaCall[*kmsg.AlterUserSCRAMCredentialsResponse](k, &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: set, Deletions: remove}).Results
	kafkaEqual(k.t, "results", len(results), 1)
	return results[0].ErrorCode
}

func checkAlterUsers(t *testing.T, p kafkaTopic, _ int16) {
	for want, spoilers := range map[errcode.Code][]func(*scramUpsertion){
		errcode.UnsupportedSASLMechanism: {func(u *scramUpsertion) { u.Mechanism = 0 }},
		errcode.UnacceptableCredential: {
			func(u *scramUpsertion) { u.Name = "" },
			func(u *scramUpsertion) { u.Name = "\xff" },
			func(u *scramUpsertion) { u.Iterations = 4095 },
			func(u *scramUpsertion) { u.Iterations = 16385 },
			func(u *scramUpsertion) { u.Salt = nil },
			func(u *scramUpsertion) { u.Mechanism = 2 },
		},
	} {
		for _, spoil := range spoilers {
			u := upsertionOf(p.name)
			spoil(&u)
			kafkaWantCode(t, p.alterUser([]scramUpsertion{u}), want)
		}
	}
	set, remove := []scramUpsertion{upsertionOf(p.name)}, scramDeletion{Name: p.name, Mechanism: 1}
	kafkaWantCode(t, p.alterUser(set, remove), errcode.DuplicateResource)
	kafkaWantCode(t, p.alterUser(set), errcode.None)
	kafkaWantCode(t, p.alterUser(nil, remove), errcode.None)
	kafkaWantCode(t, p.alterUser(nil, remove), errcode.ResourceNotFound)
}

func checkDescribeUsers(t *testing.T, p kafkaTopic, _ int16) {
	kafkaWantCode(t, p.alterUser([]scramUpsertion{upsertionOf(p.name)}), errcode.None)
	got := kafkaCall[*kmsg.DescribeUserSCRAMCredentialsResponse](p.kafkaConn, &kmsg.DescribeUserSCRAMCredentialsRequest{
		Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{{Name: p.name}, {Name: "nobody"}, {Name: "twice"}, {Name: "twice"}},
	}).Results
	kafkaEqual(t, "results", len(got), 3)
	kafkaEqual(t, "credentials", got[0].CredentialInfos, []kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{{Mechanism: 1, Iterations: 4096}})
	kafkaWantCode(t, got[1].ErrorCode, errcode.ResourceNotFound)
	kafkaWantCode(t, got[2].ErrorCode, errcode.DuplicateResource)
}
