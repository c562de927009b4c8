-- Keys as version 0.1 stores them. Every later release must replay them, so never edit the values.
INSERT INTO onceward_idempotency.keys (finish_time, caller, key, method, fingerprint, code, body, metadata)
SELECT now(), 'ann', key, '/test.Notes/Write',
    decode('01'
        '4692c3d4a4f51e9a7fcf4b27195ad090b0042e4191e065da2a03a5f036fadcdf'
        '63eacb81b582306822191e163f54e83c10982fe98f532c3079bcc8d6b8da3764', 'hex'),
    code, decode(body, 'hex'), decode(metadata, 'hex')
FROM (VALUES
    ('response', 0, '082a', '120a0a0374616712036f6e651a090a04636f7374120137'),
    ('refusal', 5, '64657461696c73', '0a04676f6e651a1c0a16677270632d72657472792d707573686261636b2d6d7312022d31')
) AS stored (key, code, body, metadata);

INSERT INTO onceward_idempotency.keys (finish_time, caller, key, code, body)
VALUES (now(), 'ann', 'void', 9, '');
