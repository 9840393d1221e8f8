package credential

import (
	"bytes"
	"crypto/hmac"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/errcode"
)

func TestKeysGiveTheSignatureOfRFC7677(t *testing.T) {
	const (
		salt     = "W22ZaJ0SNY7soEsUEjb6gQ=="
		nonce    = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0"
		exchange = "n=user,r=rOprNGfwEbeRWgbNEkqO,r=" + nonce + ",s=" + salt + ",i=4096,c=biws,r=" + nonce
	)
	raw, _ := base64.StdEncoding.DecodeString(salt)
	c, err := derive(SHA256, "pencil", raw, 4096)
	if err != nil {
		t.Fatal(err)
	}
	mac := hmac.New(SHA256.Hash, c.ServerKey)
	mac.Write([]byte(exchange))
	if got := base64.StdEncoding.EncodeToString(mac.Sum(nil)); got != "6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=" {
		t.Errorf("the server's signature is %s", got)
	}
}

func TestOnlyTheVeryPasswordMatches(t *testing.T) {
	all, err := ForAll("\u2168") // SASLprep would make it "IX"
	if err != nil || len(all) != 2 || bytes.Equal(all[0].Salt, all[1].Salt) {
		t.Fatalf("got %v, %v", all, err)
	}
	for _, c := range all {
		if c.Check() != nil || !c.Matches("\u2168") || c.Matches("IX") || c.Matches("") {
			t.Errorf("the %v is wrong", c)
		}
	}
}

func TestPasswordsThatSomeClientCouldNotPresentAreRefused(t *testing.T) {
	for _, password := range []string{"", "a\x00b", "\xff", strings.Repeat("x", MaxPasswordSize+1)} {
		if _, err := ForAll(password); !errors.Is(err, errcode.UnacceptableCredential) {
			t.Errorf("%.20q gave %v", password, err)
		}
	}
}

func TestACredentialShowsNoSecret(t *testing.T) {
	c := Credential{Mechanism: SHA512, Salt: []byte{1}, StoredKey: []byte{2}, ServerKey: []byte{3}}
	asJSON, _ := json.Marshal(c)
	for _, got := range []string{fmt.Sprintf("%+v", c), fmt.Sprintf("%#v", &c), strings.Trim(string(asJSON), `"`), c.LogValue().String()} {
		if got != "credential for SCRAM-SHA-512" {
			t.Errorf("it shows as %s", got)
		}
	}
}
