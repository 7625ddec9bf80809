-- What may be sent in plaintext: no mail to an alias of a recipient who has a certificate, and no
-- credential to a relay without the user's consent.

-- Equal for addresses that reach the same inbox: without a subaddress (RFC 5233), and at Gmail
-- without dots. `address` is already in lower case, with its domain in ASCII.
CREATE FUNCTION pimail.canonicalize_recipient(address text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT CASE
        WHEN starts_with(address, '+') THEN address  -- a telephone number, not a subaddress
        WHEN split_part(address, '@', 2) IN ('gmail.com', 'googlemail.com')
            THEN replace(split_part(split_part(address, '@', 1), '+', 1), '.', '') || '@gmail.com'
        ELSE split_part(split_part(address, '@', 1), '+', 1) || '@' || split_part(address, '@', 2)
    END
$$;

ALTER TABLE pimail.t_recipient ADD c_canonical_address text NOT NULL
    GENERATED ALWAYS AS (pimail.canonicalize_recipient(c_address)) STORED;

CREATE INDEX ON pimail.t_recipient (c_canonical_address);

-- The one definition of the rule. No row: `address` may get plaintext. A row: it gets ciphertext
-- for c_certificate, and waits while that is NULL.
-- The address's own record has priority, then one without a subaddress, even with no valid
-- certificate: two subaddresses can have different readers.
CREATE FUNCTION pimail.find_recipient(address text) RETURNS SETOF pimail.v_recipient
LANGUAGE sql STABLE AS $$
    SELECT v.*
    FROM pimail.t_recipient r JOIN pimail.v_recipient v USING (c_address)
    WHERE r.c_canonical_address = pimail.canonicalize_recipient(address)
    ORDER BY r.c_address <> address, strpos(r.c_address, '+') > 0, v.c_certificate DESC NULLS LAST,
             r.c_address
    LIMIT 1
$$;

-- Plaintext that is already queued for an alias becomes stale, so the Emitter has it composed again.
CREATE OR REPLACE VIEW pimail.v_queued AS
SELECT d.c_id, d.c_redirected, d.c_address, d.c_seven_bit, (
    d.c_certificate IS DISTINCT FROM r.c_certificate
    OR d.c_certificate IS NULL AND (r.c_address IS NOT NULL OR m.c_encrypt IS TRUE)
    OR m.c_id IS NOT NULL AND d.c_address <> ALL (m.c_newfrom || m.c_cc || m.c_bcc)
    OR m.c_id IS NULL AND d.c_request = 0
) AS c_stale
FROM pimail.t_delivery d
LEFT JOIN pimail.t_mapping m ON m.c_id = d.c_mapping
LEFT JOIN pimail.find_recipient(d.c_address) r ON true
WHERE d.c_state::text = 'queued';

-- The smtp+plain:// relay for which the user gave this credential, or `--smtp-login same`.
ALTER TABLE pimail.t_credential ADD c_plaintext_url text;

UPDATE pimail.t_credential c SET c_plaintext_url = r.c_url
FROM pimail.t_relay r
WHERE r.c_mailbox = c.c_mailbox AND c.c_protocol = 'smtp' AND r.c_url ILIKE 'smtp+plain:%';
