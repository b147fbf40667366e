-- A book of format version 1, as a sweep of a toy op wrote it, with its blobs cut to one byte. It never changes:
-- every later Tilebook must read it.
PRAGMA application_id = 1414283851;
PRAGMA user_version = 1;
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE keys (
  id INTEGER PRIMARY KEY,
  op TEXT NOT NULL, shape TEXT NOT NULL, device TEXT NOT NULL, cache TEXT NOT NULL, layout TEXT NOT NULL,
  dims TEXT NOT NULL, dynamic INTEGER NOT NULL, backend TEXT NOT NULL, arch TEXT NOT NULL,
  flops INTEGER NOT NULL, bytes INTEGER NOT NULL,
  updated INTEGER NOT NULL DEFAULT 0,
  UNIQUE (op, shape, device, cache, layout)
);
INSERT INTO keys VALUES(1,'twice','256','Intel(R) Xeon(R) Processor @ 2.00GHz (2 threads)','warm','plain','N',0,'cpu','x86_64',256,2048,1798183858696278);
CREATE TABLE measurements (
  id BLOB NOT NULL UNIQUE,
  key_id INTEGER NOT NULL REFERENCES keys,
  created INTEGER NOT NULL,
  family TEXT NOT NULL, params TEXT NOT NULL, role TEXT NOT NULL,
  status TEXT NOT NULL, message TEXT NOT NULL,
  time_us REAL, low_us REAL, high_us REAL, spread REAL, samples BLOB NOT NULL,
  reproducible INTEGER NOT NULL,
  build TEXT NOT NULL, identity TEXT NOT NULL, source_hash TEXT NOT NULL,
  driver TEXT NOT NULL, compiler TEXT NOT NULL, origin TEXT NOT NULL,
  registers INTEGER, shared_bytes INTEGER, spill_bytes INTEGER,
  final_id BLOB
);
INSERT INTO measurements VALUES(X'01a2ac1c31b73be48cef01c3a6d531fd',1,1798183858615520,'f','V=1','candidate','ok','',1.6031436920166015625,1.5057293176651000976,1.7281712293624877929,0.0028017620870210788869,X'7387cd3f9a91cc3f2823cd3fbdbbc03fac53cd3fd033cd3fb734dd3f',1,'f2abd280761b0f17','246bd239a9cf0282','e5c3e40b16fdce79','','c++ (Debian 12.2.0-14+deb12u1) 12.2.0','local',NULL,NULL,NULL,NULL);
INSERT INTO measurements VALUES(X'01a2ac1c31b75c6f33555192c08cc95d',1,1798183858615753,'f','V=100','candidate','ok','',112.17500305175781249,84.361747741699218746,239.67225646972656249,0.18038778747360573184,X'9a59e042fef4f6424c37c4428360e042912dc24237b9a84219ac6f43',1,'b13a61ff2dec59c8','db834b7cec19ba93','e5c3e40b16fdce79','','c++ (Debian 12.2.0-14+deb12u1) 12.2.0','local',NULL,NULL,NULL,NULL);
INSERT INTO measurements VALUES(X'01a2ac1c31b74246302fda07a1ef312a',1,1798183858615837,'f','V=0','candidate','wrong','y[0] is 0, not 2.21715569; 1 of 256 elements are out of tolerance (launch 1, fill inputs)',NULL,NULL,NULL,NULL,X'',0,'14a5577b49739b62','4bff7b9497a2058f','e5c3e40b16fdce79','','c++ (Debian 12.2.0-14+deb12u1) 12.2.0','local',NULL,NULL,NULL,NULL);
INSERT INTO measurements VALUES(X'01a2ac1c320741fe0557d4c2cf286987',1,1798183858695788,'f','V=1','candidate','ok','',1.5935112237930297851,1.5044791698455810546,1.7635768651962280273,0.14986656658194028035,X'052bdf40fb719440c2dfde3f7f240841b5afb33fbbd4b03f84d5be3fe3bce13f986dd23f8b83d93fa076ca3fc692c03ff4e6c23f368cc33f2df8cb3f',1,'f2abd280761b0f17','246bd239a9cf0282','e5c3e40b16fdce79','','c++ (Debian 12.2.0-14+deb12u1) 12.2.0','local',NULL,NULL,NULL,X'01a2ac1c3207216a36e4ff47c69a78d4');
CREATE TABLE blobs (hash TEXT PRIMARY KEY, bytes BLOB NOT NULL);
INSERT INTO blobs VALUES('11106e456760e50f820b37b24464cc14',X'00');
INSERT INTO blobs VALUES('42474012d49079b028c51719c11a66c8',X'00');
INSERT INTO blobs VALUES('6c45617c144ed813d7c5e4a48c69909b',X'00');
CREATE TABLE programs (
  hash TEXT PRIMARY KEY,
  recipe TEXT NOT NULL, binary TEXT REFERENCES blobs, host_binary TEXT REFERENCES blobs, needs TEXT NOT NULL,
  source TEXT REFERENCES blobs, prelude TEXT NOT NULL, options TEXT NOT NULL
);
INSERT INTO programs VALUES('98f7ab8c48a896acabf79ec6ffd29862',replace('dims	N\nbuffer	x	f32	input	0	N\nbuffer	y	f32	output	0	N\nstep	kernel	twice	tb_entry_0	1	1;1;1	1;1;1	1;1;1	0	0	0\narg	buffer	i32	0\narg	buffer	i32	1\narg	integer	i32	N\narg	integer	i32	1\n','\n',char(10)),'42474012d49079b028c51719c11a66c8',NULL,'sse4.2 avx avx2 fma f16c bmi2 avx512f avx512bw avx512dq avx512vl','11106e456760e50f820b37b24464cc14','','');
CREATE TABLE finals (
  key_id INTEGER NOT NULL REFERENCES keys, id BLOB NOT NULL,
  created INTEGER NOT NULL, seen BLOB NOT NULL, fixture TEXT REFERENCES blobs,
  PRIMARY KEY (key_id, id)
);
INSERT INTO finals VALUES(1,X'01a2ac1c3207216a36e4ff47c69a78d4',1798183858696278,X'0ddc33602b84e21f7802c61d94dd673a5103c61d14de673a','6c45617c144ed813d7c5e4a48c69909b');
CREATE TABLE finalists (
  key_id INTEGER NOT NULL REFERENCES keys, final_id BLOB NOT NULL, rank INTEGER NOT NULL,
  measurement BLOB NOT NULL REFERENCES measurements (id),
  any_size INTEGER NOT NULL, rtol REAL NOT NULL, atol REAL NOT NULL,
  program TEXT REFERENCES programs, packer TEXT REFERENCES programs,
  PRIMARY KEY (key_id, final_id, rank)
) WITHOUT ROWID;
INSERT INTO finalists VALUES(1,X'01a2ac1c3207216a36e4ff47c69a78d4',0,X'01a2ac1c320741fe0557d4c2cf286987',1,0.0,0.0,'98f7ab8c48a896acabf79ec6ffd29862',NULL);
CREATE TABLE shortlist (
  key_id INTEGER NOT NULL REFERENCES keys, rank INTEGER NOT NULL,
  measurement BLOB NOT NULL REFERENCES measurements (id),
  family TEXT NOT NULL, params TEXT NOT NULL, time_us REAL NOT NULL, origin TEXT NOT NULL,
  reproducible INTEGER NOT NULL, any_size INTEGER NOT NULL, provisional INTEGER NOT NULL,
  program TEXT REFERENCES programs, packer TEXT REFERENCES programs,
  PRIMARY KEY (key_id, rank)
) WITHOUT ROWID;
INSERT INTO shortlist VALUES(1,0,X'01a2ac1c320741fe0557d4c2cf286987','f','V=1',1.5935112237930297851,'local',1,1,0,'98f7ab8c48a896acabf79ec6ffd29862',NULL);
CREATE INDEX measurements_by_variant ON measurements (key_id, family, params, created);
CREATE VIEW results AS
SELECT op, shape, device, layout, cache, family, params, status, time_us, low_us, high_us, spread, role,
  CASE WHEN final_id IS NULL THEN 'screen' ELSE 'final' END AS stage,
  NOT EXISTS (SELECT 1 FROM measurements n WHERE n.key_id = m.key_id AND n.family = m.family AND n.params = m.params
              AND n.created >= m.created AND (n.created > m.created OR n.id > m.id)) AS latest,
  build <> (SELECT build FROM measurements n WHERE n.key_id = m.key_id AND n.family = m.family AND n.params = m.params
            ORDER BY created DESC, id DESC LIMIT 1) AS stale,
  reproducible, registers, shared_bytes, spill_bytes, flops, bytes, message, origin, driver, compiler, build,
  source_hash, strftime('%Y-%m-%dT%H:%M:%SZ', created / 1000000, 'unixepoch') AS date, lower(hex(m.id)) AS id
FROM measurements m JOIN keys k ON k.id = m.key_id;
CREATE VIEW winners AS
SELECT op, shape, device, layout, cache, m.family, m.params, status, m.time_us, low_us, high_us, spread, provisional,
  build <> (SELECT build FROM measurements n WHERE n.key_id = m.key_id AND n.family = m.family AND n.params = m.params
            ORDER BY created DESC, id DESC LIMIT 1) AS stale,
  m.reproducible, registers, shared_bytes, spill_bytes, flops, bytes, m.origin, driver, compiler, build,
  source_hash, strftime('%Y-%m-%dT%H:%M:%SZ', created / 1000000, 'unixepoch') AS date, lower(hex(m.id)) AS id
FROM shortlist s CROSS JOIN keys k ON k.id = s.key_id CROSS JOIN measurements m ON m.id = s.measurement
WHERE rank = 0;
COMMIT;
