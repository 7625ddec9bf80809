-- A role for the tray on other machines. It reads the archive, mends the queue and adds
-- certificates. It can read no password, token or private key, change no server's address and
-- delete no message. An upgrade of pimail extends it to the new tables.

BEGIN;

DO $$ BEGIN
    IF to_regrole('pimail_tray') IS NULL THEN CREATE ROLE pimail_tray; END IF;
END $$;

GRANT USAGE ON SCHEMA pimail TO pimail_tray;
GRANT SELECT ON ALL TABLES IN SCHEMA pimail TO pimail_tray;
REVOKE ALL ON pimail.t_credential, pimail.t_signer FROM pimail_tray;
GRANT SELECT (c_mailbox, c_certificates, c_not_after) ON pimail.t_signer TO pimail_tray;

GRANT USAGE ON pimail.ticket TO pimail_tray;
GRANT INSERT, UPDATE ON pimail.t_job TO pimail_tray;
GRANT INSERT ON pimail.t_event, pimail.t_recipient, pimail.t_certificate TO pimail_tray;
GRANT UPDATE (c_held, c_dismissed, c_released, c_reason, c_judged) ON pimail.t_archive TO pimail_tray;
GRANT UPDATE (c_state, c_reason, c_redirected, c_changed, c_dismissed)
    ON pimail.t_delivery TO pimail_tray;
GRANT DELETE, UPDATE (c_try, c_stalls, c_signaled, c_error, c_sent)
    ON pimail.t_redirected TO pimail_tray;
GRANT UPDATE (c_stopped, c_paused_until, c_failures, c_error, c_failing_since)
    ON pimail.t_relay TO pimail_tray;
GRANT UPDATE (c_refusals, c_login_due) ON pimail.t_health TO pimail_tray;

SELECT FROM pimail.update_grants();

COMMIT;
