PRAGMA application_id = 1398100549;
PRAGMA user_version = 2;
CREATE VIRTUAL TABLE note_words USING fts5(
            words, content='', tokenize='ascii', detail='none', columnsize=0);
BEGIN TRANSACTION;
CREATE TABLE blobs (run INTEGER NOT NULL, hash TEXT NOT NULL, data TEXT NOT NULL, UNIQUE (run, hash));
INSERT INTO "blobs" VALUES(1,'deefec721388b1b89a70a340b0c5a7f8','"page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. "');
INSERT INTO "blobs" VALUES(2,'deefec721388b1b89a70a340b0c5a7f8','"page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. "');
INSERT INTO "blobs" VALUES(2,'447a8c5ff36f2eae082bc3acfebd03c9','"page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. "');
CREATE TABLE events (
            run INTEGER NOT NULL, seq INTEGER NOT NULL, time REAL NOT NULL, kind TEXT NOT NULL, data TEXT NOT NULL,
            checksum INTEGER NOT NULL, PRIMARY KEY (run, seq)) WITHOUT ROWID;
INSERT INTO "events" VALUES(1,1,1.79890413975903296472e+09,'run_started','{"goal":"A finished run","model":"scripted"}',1662880951);
INSERT INTO "events" VALUES(1,2,1.79890413994768905633e+09,'model_asked','{"key":"plan1.0.0.0","role":"planner","model":"scripted"}',472851867);
INSERT INTO "events" VALUES(1,3,1.79890413994868206973e+09,'model_replied','{"key":"plan1.0.0.0","model":"scripted","text":"size = send(page(1))\nshare = size / 0\nanswer({''size'': size, ''share'': (share, datetime.date(2030, 1, 1))})","input_tokens":728,"output_tokens":26}',1290151191);
INSERT INTO "events" VALUES(1,4,1.79890413994945406908e+09,'tools_noted','{"tools":[{"name":"page","spelling":"page","parameters":{"type":"object","properties":{"number":{"type":"integer"}},"required":["number"],"additionalProperties":false},"by_name":[],"effect":"read","untrusted":false,"fingerprint":"4c7d9d1d2636"},{"name":"send","spelling":"send","parameters":{"type":"object","properties":{"text":{"type":"string"}},"required":["text"],"additionalProperties":false},"by_name":[],"effect":"write","untrusted":false,"fingerprint":"8fff092b9a8a"}]}',3172153665);
INSERT INTO "events" VALUES(1,5,1.79890413994949293135e+09,'plan_accepted','{"number":1,"text":"size = send(page(1))\nshare = size / 0\nanswer({''size'': size, ''share'': (share, datetime.date(2030, 1, 1))})\n","author":"plan"}',4246749470);
INSERT INTO "events" VALUES(1,6,1.79890413995063900946e+09,'step_started','{"step":"1.1","tool":"page","arguments":{"number":1},"plan":1,"line":1}',3825542757);
INSERT INTO "events" VALUES(1,7,1.79890413995894694323e+09,'step_finished','{"step":"1.1","result":{"$":"blob","v":"deefec721388b1b89a70a340b0c5a7f8"}}',1688600154);
INSERT INTO "events" VALUES(1,8,1.79890413995928311347e+09,'step_reached','{"step":"1.1.2","tool":"send","arguments":{"text":{"$":"blob","v":"deefec721388b1b89a70a340b0c5a7f8"}},"plan":1,"line":1,"effect":"write","key":"00d835302a63891af6ba7d5cc164df6b"}',1667575053);
INSERT INTO "events" VALUES(1,9,1.79890413995933198931e+09,'requested','{"request":"q1","key":"step:1.1.2","about":"step","message":"Run send(text=''page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. ''... (1,200 characters))?","step":"1.1.2","details":{"untrusted":{},"routine":false}}',478344303);
INSERT INTO "events" VALUES(1,10,1.79890413995954799651e+09,'run_waiting','{}',3316298911);
INSERT INTO "events" VALUES(1,11,1.79890413996614503865e+09,'decided','{"request":"q1","decision":"approve","by":"ops"}',1681780984);
INSERT INTO "events" VALUES(1,12,1798904139.97398,'run_resumed','{}',591556759);
INSERT INTO "events" VALUES(1,13,1.79890413997827506068e+09,'step_started','{"step":"1.1.2","tool":"send","arguments":{"text":{"$":"blob","v":"deefec721388b1b89a70a340b0c5a7f8"}},"plan":1,"line":1,"effect":"write","key":"00d835302a63891af6ba7d5cc164df6b"}',2481996980);
INSERT INTO "events" VALUES(1,14,1.7989041399968221188e+09,'step_finished','{"step":"1.1.2","result":1200}',3805389173);
INSERT INTO "events" VALUES(1,15,1.79890413999733400347e+09,'plan_ended','{"number":1,"ending":"failed","reason":"line 2: ZeroDivisionError: division by zero","place":{"plan":1,"line":2,"column":0,"iteration":""},"may_patch":true,"cause":"expression","progress":true}',2060307615);
INSERT INTO "events" VALUES(1,16,1.79890413999829506868e+09,'model_asked','{"key":"plan2.0.0.0","role":"planner","model":"scripted"}',602168078);
INSERT INTO "events" VALUES(1,17,1.79890414000119805339e+09,'model_replied','{"key":"plan2.0.0.0","model":"scripted","text":"share = 0.5\ncarry_on()","input_tokens":1204,"output_tokens":5}',3537894661);
INSERT INTO "events" VALUES(1,18,1.7989041400016160011e+09,'plan_accepted','{"number":2,"text":"share = 0.5\ncarry_on()\n","author":"plan","patches":{"plan":1,"line":2,"column":0,"iteration":""}}',177828874);
INSERT INTO "events" VALUES(1,19,1.79890414001416301722e+09,'plan_ended','{"number":2,"ending":"answer","answer":{"size":1200,"share":{"$":"tuple","v":[0.5,{"$":"date","v":"2030-01-01"}]}},"reached":{"plan":1,"line":3,"column":0,"iteration":""}}',2585521030);
INSERT INTO "events" VALUES(1,20,1.79890414001421093939e+09,'run_finished','{"status":"done","answer":{"size":1200,"share":{"$":"tuple","v":[0.5,{"$":"date","v":"2030-01-01"}]}}}',3530119819);
INSERT INTO "events" VALUES(2,1,1.79890414002570295333e+09,'run_started','{"goal":"A waiting run","model":"scripted"}',2365740505);
INSERT INTO "events" VALUES(2,2,1.7989041400291669369e+09,'model_asked','{"key":"plan1.0.0.0","role":"planner","model":"scripted"}',472851867);
INSERT INTO "events" VALUES(2,3,1.79890414002956509596e+09,'model_replied','{"key":"plan1.0.0.0","model":"scripted","text":"first = send(''one'')\nsizes = [len(page(n)) for n in range(2)]\nanswer([first, sizes, send(think(''Say two''))])","input_tokens":728,"output_tokens":26}',743979618);
INSERT INTO "events" VALUES(2,4,1.79890414003021693227e+09,'tools_noted','{"tools":[{"name":"page","spelling":"page","parameters":{"type":"object","properties":{"number":{"type":"integer"}},"required":["number"],"additionalProperties":false},"by_name":[],"effect":"read","untrusted":false,"fingerprint":"4c7d9d1d2636"},{"name":"send","spelling":"send","parameters":{"type":"object","properties":{"text":{"type":"string"}},"required":["text"],"additionalProperties":false},"by_name":[],"effect":"write","untrusted":false,"fingerprint":"8fff092b9a8a"}]}',3172153665);
INSERT INTO "events" VALUES(2,5,1.79890414003024411201e+09,'plan_accepted','{"number":1,"text":"first = send(''one'')\nsizes = [len(page(n)) for n in range(2)]\nanswer([first, sizes, send(think(''Say two''))])\n","author":"plan"}',2417731027);
INSERT INTO "events" VALUES(2,6,1.79890414003150200849e+09,'step_reached','{"step":"1.1","tool":"send","arguments":{"text":"one"},"plan":1,"line":1,"effect":"write","key":"f8903a39d2ace1f5783cbd5ae2b0ced3"}',207640506);
INSERT INTO "events" VALUES(2,7,1.79890414003154206273e+09,'requested','{"request":"q1","key":"step:1.1","about":"step","message":"Run send(text=''one'')?","step":"1.1","details":{"untrusted":{},"routine":false}}',977106776);
INSERT INTO "events" VALUES(2,8,1.79890414003158497814e+09,'step_started','{"step":"1.3","tool":"think","arguments":{"instruction":"Say two"},"plan":1,"line":3,"effect":"built-in"}',81284233);
INSERT INTO "events" VALUES(2,9,1798904140.03809,'model_asked','{"key":"1.3>think0","role":"executor","model":"scripted"}',1675914185);
INSERT INTO "events" VALUES(2,10,1.79890414004177689555e+09,'model_replied','{"key":"1.3>think0","model":"scripted","text":"two","input_tokens":49}',1900679601);
INSERT INTO "events" VALUES(2,11,1.79890414004183602338e+09,'step_finished','{"step":"1.3","result":"two"}',2371443254);
INSERT INTO "events" VALUES(2,12,1.79890414004216504101e+09,'run_waiting','{}',3316298911);
INSERT INTO "events" VALUES(2,13,1798904140.04963,'decided','{"request":"q1","decision":"approve","by":"ops"}',1681780984);
INSERT INTO "events" VALUES(2,14,1.79890414005374097827e+09,'run_resumed','{}',591556759);
INSERT INTO "events" VALUES(2,15,1.79890414005564093589e+09,'step_started','{"step":"1.1","tool":"send","arguments":{"text":"one"},"plan":1,"line":1,"effect":"write","key":"f8903a39d2ace1f5783cbd5ae2b0ced3"}',2111431888);
INSERT INTO "events" VALUES(2,16,1.79890414006883692741e+09,'step_finished','{"step":"1.1","result":3}',255588713);
INSERT INTO "events" VALUES(2,17,1.79890414006918597216e+09,'step_started','{"step":"1.2/0","tool":"page","arguments":{"number":0},"plan":1,"line":2}',854216944);
INSERT INTO "events" VALUES(2,18,1.79890414006929492954e+09,'step_started','{"step":"1.2/1","tool":"page","arguments":{"number":1},"plan":1,"line":2}',1742953953);
INSERT INTO "events" VALUES(2,19,1.79890414007283592221e+09,'step_finished','{"step":"1.2/1","result":{"$":"blob","v":"deefec721388b1b89a70a340b0c5a7f8"}}',3792481174);
INSERT INTO "events" VALUES(2,20,1.79890414007300305371e+09,'step_finished','{"step":"1.2/0","result":{"$":"blob","v":"447a8c5ff36f2eae082bc3acfebd03c9"}}',421305787);
INSERT INTO "events" VALUES(2,21,1.79890414007319092751e+09,'step_reached','{"step":"1.3.2","tool":"send","arguments":{"text":"two"},"plan":1,"line":3,"effect":"write","key":"bd0bb8ef53d5d997dbfc4adc2902976e"}',3546309483);
INSERT INTO "events" VALUES(2,22,1.79890414007323098184e+09,'requested','{"request":"q2","key":"step:1.3.2","about":"step","message":"Run send(text=''two'')?","step":"1.3.2","details":{"untrusted":{},"routine":false}}',4164967607);
INSERT INTO "events" VALUES(2,23,1.79890414007343888281e+09,'run_waiting','{}',3316298911);
CREATE TABLE inbox (
            run INTEGER NOT NULL, key TEXT NOT NULL, time REAL NOT NULL, kind TEXT NOT NULL, data TEXT NOT NULL,
            checksum INTEGER NOT NULL, UNIQUE (run, key));
CREATE TABLE notes (
            number INTEGER PRIMARY KEY, kind TEXT NOT NULL, name BLOB NOT NULL, version INTEGER NOT NULL,
            updated REAL NOT NULL, data TEXT NOT NULL, words TEXT, run TEXT, UNIQUE (kind, name));
CREATE TABLE runs (
            number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, goal TEXT NOT NULL, status TEXT NOT NULL,
            started REAL NOT NULL, updated REAL NOT NULL, seq INTEGER NOT NULL,
            token TEXT, owner TEXT, expires REAL, title TEXT, key TEXT, asking INTEGER NOT NULL DEFAULT 0, wakes REAL);
INSERT INTO "runs" VALUES(1,'86b6cb9e1f8f','A finished run','done',1.79890413982108783724e+09,1.79890414002094030376e+09,20,NULL,NULL,1.7989041700209226608e+09,NULL,NULL,0,NULL);
INSERT INTO "runs" VALUES(2,'e744e5cb369b','A waiting run','waiting',1.79890414002584958074e+09,1.79890414007365322113e+09,23,NULL,NULL,1.79890417007363867755e+09,NULL,NULL,1,NULL);
CREATE TRIGGER note_added AFTER INSERT ON notes WHEN new.words IS NOT NULL BEGIN
            INSERT INTO note_words (rowid, words) VALUES (new.number, new.words); END;
CREATE TRIGGER note_deleted AFTER DELETE ON notes WHEN old.words IS NOT NULL BEGIN
            INSERT INTO note_words (note_words, rowid, words) VALUES ('delete', old.number, old.words); END;
CREATE TRIGGER note_changed AFTER UPDATE ON notes WHEN old.words IS NOT new.words BEGIN
            INSERT INTO note_words (note_words, rowid, words)
                SELECT 'delete', old.number, old.words WHERE old.words IS NOT NULL;
            INSERT INTO note_words (rowid, words) SELECT new.number, new.words WHERE new.words IS NOT NULL; END;
CREATE UNIQUE INDEX runs_by_key ON runs (key) WHERE key IS NOT NULL;
CREATE INDEX runs_asking ON runs (number) WHERE asking = 1;
CREATE INDEX runs_by_status ON runs (status);
CREATE INDEX notes_by_run ON notes (run) WHERE run IS NOT NULL;
CREATE INDEX runs_by_wakes ON runs (wakes) WHERE wakes IS NOT NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',2);
COMMIT;
