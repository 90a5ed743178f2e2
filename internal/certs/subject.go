package certs

import (
	"crypto/x509"
	"encoding/asn1"
	"encoding/hex"
	"slices"
	"strings"
)

type attribute struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// attributeSET is one part of a name. Its suffix tells encoding/asn1 that it is a set.
type attributeSET []attribute

var keywords = map[string]string{
	"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "STREET", "2.5.4.10": "O", "2.5.4.11": "OU",
	"0.9.2342.19200300.100.1.1": "UID", "0.9.2342.19200300.100.1.25": "DC",
}

// Subject returns a certificate's id in the x509 scheme, which is empty if it has
// no subject. ACLs are compared as text, so this must be what Java's
// X500Principal.getName gives ZooKeeper. Go's own form reorders the parts, knows
// other keywords and escapes other characters. Unlike Java 17 we decode a BMPString
// and a T61String: taken for UTF-8, one holder's name could pass for another's.
func Subject(cert *x509.Certificate) string {
	var name []attributeSET
	if _, err := asn1.Unmarshal(cert.RawSubject, &name); err != nil {
		return ""
	}
	var parts []string
	for _, set := range slices.Backward(name) {
		var texts []string
		for _, a := range set {
			texts = append(texts, a.String())
		}
		parts = append(parts, strings.Join(texts, "+"))
	}
	return strings.Join(parts, ",")
}

func (a attribute) String() string {
	label, value := a.Type.String(), ""
	if keyword, known := keywords[label]; known {
		label = keyword
		if _, err := asn1.Unmarshal(a.Value.FullBytes, &value); err == nil && a.Value.Tag != asn1.TagNumericString {
			return label + "=" + escape(value)
		}
	}
	return label + "=#" + hex.EncodeToString(a.Value.FullBytes)
}

func escape(value string) string {
	const blank = " \r" // escaped only at either end
	start, end := len(value)-len(strings.TrimLeft(value, blank)), len(strings.TrimRight(value, blank))
	var b strings.Builder
	for i, r := range value {
		switch {
		case r == 0:
			b.WriteString(`\00`)
		case i < start || i >= end || strings.ContainsRune(`,=+<>#;"\`, r):
			b.WriteString(`\` + string(r))
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}
