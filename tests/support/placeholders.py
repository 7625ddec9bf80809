"""What servers send in place of a message that they cannot read."""

EXCHANGE_SUBJECT = "Retrieval using the IMAP4 protocol failed for the following message: 1"
EXCHANGE_PLACEHOLDER = (
    b"MIME-Version: 1.0\r\nFrom: Microsoft Exchange Server 2010\r\nTo: office@example.org\r\n"
    b"Subject: %b\r\n\r\nThe server couldn't retrieve the following message:\r\n"
    % EXCHANGE_SUBJECT.encode()
)
COURIER_PLACEHOLDER = (
    b"From: System Administrator <root@localhost>\r\nSubject: message unavailable\r\n\r\n"
    b"This message is no longer available on the server.\r\n"
)
