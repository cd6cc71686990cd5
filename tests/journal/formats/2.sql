PRAGMA application_id = 1398100549;
PRAGMA user_version = 2;
CREATE VIRTUAL TABLE note_words USING fts5(
            words, content='', tokenize='ascii', detail='none', columnsize=0);
BEGIN TRANSACTION;
CREATE TABLE blobs (run INTEGER NOT NULL, hash TEXT NOT NULL, data TEXT NOT NULL, UNIQUE (run, hash));
INSERT INTO "blobs" VALUES(1,'deefec721388b1b89a70a340b0c5a7f8','"page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. "');
INSERT INTO "blobs" VALUES(2,'447a8c5ff36f2eae082bc3acfebd03c9','"page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. "');
INSERT INTO "blobs" VALUES(2,'deefec721388b1b89a70a340b0c5a7f8','"page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. "');
CREATE TABLE events (
            run INTEGER NOT NULL, seq INTEGER NOT NULL, time REAL NOT NULL, kind TEXT NOT NULL, data TEXT NOT NULL,
            checksum INTEGER NOT NULL, PRIMARY KEY (run, seq)) WITHOUT ROWID;
INSERT INTO "events" VALUES(1,1,1.79889069600848197942e+09,'run_started','{"goal":"A finished run","model":"scripted"}',1662880951);
INSERT INTO "events" VALUES(1,2,1.79889069602460289001e+09,'model_asked','{"key":"plan1.0.0.0","role":"planner","model":"scripted"}',472851867);
INSERT INTO "events" VALUES(1,3,1.79889069602505803106e+09,'model_replied','{"key":"plan1.0.0.0","model":"scripted","text":"size = send(page(1))\nshare = size / 0\nanswer({''size'': size, ''share'': (share, datetime.date(2030, 1, 1))})","input_tokens":784,"output_tokens":26}',3976120154);
INSERT INTO "events" VALUES(1,4,1.79889069602612495417e+09,'tools_noted','{"tools":[{"name":"page","spelling":"page","parameters":{"type":"object","properties":{"number":{"type":"integer"}},"required":["number"],"additionalProperties":false},"by_name":[],"effect":"read","untrusted":false,"fingerprint":"4c7d9d1d2636"},{"name":"send","spelling":"send","parameters":{"type":"object","properties":{"text":{"type":"string"}},"required":["text"],"additionalProperties":false},"by_name":[],"effect":"write","untrusted":false,"fingerprint":"8fff092b9a8a"}]}',3172153665);
INSERT INTO "events" VALUES(1,5,1.79889069602627706522e+09,'plan_accepted','{"number":1,"text":"size = send(page(1))\nshare = size / 0\nanswer({''size'': size, ''share'': (share, datetime.date(2030, 1, 1))})\n","author":"plan"}',4246749470);
INSERT INTO "events" VALUES(1,6,1.79889069602701401708e+09,'step_started','{"step":"1.1","tool":"page","arguments":{"number":1},"plan":1,"line":1}',3825542757);
INSERT INTO "events" VALUES(1,7,1.79889069602741694447e+09,'step_finished','{"step":"1.1","result":{"$":"blob","v":"deefec721388b1b89a70a340b0c5a7f8"}}',1688600154);
INSERT INTO "events" VALUES(1,8,1798890696.02772,'step_reached','{"step":"1.1.2","tool":"send","arguments":{"text":{"$":"blob","v":"deefec721388b1b89a70a340b0c5a7f8"}},"plan":1,"line":1,"effect":"write","key":"98f27f15721048e7e52cfe5f4cdb532c"}',1983058639);
INSERT INTO "events" VALUES(1,9,1.79889069602783489227e+09,'requested','{"request":"q1","key":"step:1.1.2","about":"step","message":"Run send(text=''page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. ''... (1,200 characters))?","step":"1.1.2","details":{"untrusted":{},"routine":false}}',478344303);
INSERT INTO "events" VALUES(1,10,1.7988906960281319618e+09,'run_waiting','{}',3316298911);
INSERT INTO "events" VALUES(1,11,1.79889069602924489979e+09,'decided','{"request":"q1","decision":"approve","by":"ops"}',1681780984);
INSERT INTO "events" VALUES(1,12,1.79889069603023910525e+09,'run_resumed','{}',591556759);
INSERT INTO "events" VALUES(1,13,1798890696.03119,'step_started','{"step":"1.1.2","tool":"send","arguments":{"text":{"$":"blob","v":"deefec721388b1b89a70a340b0c5a7f8"}},"plan":1,"line":1,"effect":"write","key":"98f27f15721048e7e52cfe5f4cdb532c"}',2259057526);
INSERT INTO "events" VALUES(1,14,1.79889069603169107431e+09,'step_finished','{"step":"1.1.2","result":1200}',3805389173);
INSERT INTO "events" VALUES(1,15,1.79889069603201103217e+09,'plan_ended','{"number":1,"ending":"failed","reason":"line 2: ZeroDivisionError: division by zero","place":{"plan":1,"line":2,"column":0,"iteration":""},"may_patch":true,"cause":"expression","progress":true}',2060307615);
INSERT INTO "events" VALUES(1,16,1.79889069603263401981e+09,'model_asked','{"key":"plan2.0.0.0","role":"planner","model":"scripted"}',602168078);
INSERT INTO "events" VALUES(1,17,1.7988906960327761173e+09,'model_replied','{"key":"plan2.0.0.0","model":"scripted","text":"share = 0.5\ncarry_on()","input_tokens":1260,"output_tokens":5}',1779372954);
INSERT INTO "events" VALUES(1,18,1.79889069603331494331e+09,'plan_accepted','{"number":2,"text":"share = 0.5\ncarry_on()\n","author":"plan","patches":{"plan":1,"line":2,"column":0,"iteration":""}}',177828874);
INSERT INTO "events" VALUES(1,19,1.79889069603425192831e+09,'plan_ended','{"number":2,"ending":"answer","answer":{"size":1200,"share":{"$":"tuple","v":[0.5,{"$":"date","v":"2030-01-01"}]}},"reached":{"plan":1,"line":3,"column":0,"iteration":""}}',2585521030);
INSERT INTO "events" VALUES(1,20,1.7988906960343749523e+09,'run_finished','{"status":"done","answer":{"size":1200,"share":{"$":"tuple","v":[0.5,{"$":"date","v":"2030-01-01"}]}}}',3530119819);
INSERT INTO "events" VALUES(2,1,1.7988906960350289345e+09,'run_started','{"goal":"A waiting run","model":"scripted"}',2365740505);
INSERT INTO "events" VALUES(2,2,1.79889069603541207308e+09,'model_asked','{"key":"plan1.0.0.0","role":"planner","model":"scripted"}',472851867);
INSERT INTO "events" VALUES(2,3,1.79889069603552389144e+09,'model_replied','{"key":"plan1.0.0.0","model":"scripted","text":"first = send(''one'')\nsizes = [len(page(n)) for n in range(2)]\nanswer([first, sizes, send(think(''Say two''))])","input_tokens":784,"output_tokens":26}',2353059887);
INSERT INTO "events" VALUES(2,4,1798890696.03632,'tools_noted','{"tools":[{"name":"page","spelling":"page","parameters":{"type":"object","properties":{"number":{"type":"integer"}},"required":["number"],"additionalProperties":false},"by_name":[],"effect":"read","untrusted":false,"fingerprint":"4c7d9d1d2636"},{"name":"send","spelling":"send","parameters":{"type":"object","properties":{"text":{"type":"string"}},"required":["text"],"additionalProperties":false},"by_name":[],"effect":"write","untrusted":false,"fingerprint":"8fff092b9a8a"}]}',3172153665);
INSERT INTO "events" VALUES(2,5,1.79889069603642892834e+09,'plan_accepted','{"number":1,"text":"first = send(''one'')\nsizes = [len(page(n)) for n in range(2)]\nanswer([first, sizes, send(think(''Say two''))])\n","author":"plan"}',2417731027);
INSERT INTO "events" VALUES(2,6,1.79889069603711390489e+09,'step_reached','{"step":"1.1","tool":"send","arguments":{"text":"one"},"plan":1,"line":1,"effect":"write","key":"aadcfc1d986b13946f2dd5feac26f314"}',1461913316);
INSERT INTO "events" VALUES(2,7,1.798890696037211895e+09,'requested','{"request":"q1","key":"step:1.1","about":"step","message":"Run send(text=''one'')?","step":"1.1","details":{"untrusted":{},"routine":false}}',977106776);
INSERT INTO "events" VALUES(2,8,1.79889069603731489182e+09,'step_started','{"step":"1.3","tool":"think","arguments":{"instruction":"Say two"},"plan":1,"line":3,"effect":"built-in"}',81284233);
INSERT INTO "events" VALUES(2,9,1.79889069604001402852e+09,'model_asked','{"key":"1.3>think0","role":"executor","model":"scripted"}',1675914185);
INSERT INTO "events" VALUES(2,10,1.79889069604012203219e+09,'model_replied','{"key":"1.3>think0","model":"scripted","text":"two","input_tokens":49}',1900679601);
INSERT INTO "events" VALUES(2,11,1.79889069604064488414e+09,'step_finished','{"step":"1.3","result":"two"}',2371443254);
INSERT INTO "events" VALUES(2,12,1.79889069604098606109e+09,'run_waiting','{}',3316298911);
INSERT INTO "events" VALUES(2,13,1.7988906960417768955e+09,'decided','{"request":"q1","decision":"approve","by":"ops"}',1681780984);
INSERT INTO "events" VALUES(2,14,1.79889069604267811774e+09,'run_resumed','{}',591556759);
INSERT INTO "events" VALUES(2,15,1.79889069604354500777e+09,'step_started','{"step":"1.1","tool":"send","arguments":{"text":"one"},"plan":1,"line":1,"effect":"write","key":"aadcfc1d986b13946f2dd5feac26f314"}',647673230);
INSERT INTO "events" VALUES(2,16,1.79889069604404807094e+09,'step_finished','{"step":"1.1","result":3}',255588713);
INSERT INTO "events" VALUES(2,17,1.79889069604427099223e+09,'step_started','{"step":"1.2/0","tool":"page","arguments":{"number":0},"plan":1,"line":2}',854216944);
INSERT INTO "events" VALUES(2,18,1798890696.04441,'step_finished','{"step":"1.2/0","result":{"$":"blob","v":"447a8c5ff36f2eae082bc3acfebd03c9"}}',421305787);
INSERT INTO "events" VALUES(2,19,1.79889069604462909692e+09,'step_started','{"step":"1.2/1","tool":"page","arguments":{"number":1},"plan":1,"line":2}',1742953953);
INSERT INTO "events" VALUES(2,20,1.79889069604477906229e+09,'step_finished','{"step":"1.2/1","result":{"$":"blob","v":"deefec721388b1b89a70a340b0c5a7f8"}}',3792481174);
INSERT INTO "events" VALUES(2,21,1.79889069604491806035e+09,'step_reached','{"step":"1.3.2","tool":"send","arguments":{"text":"two"},"plan":1,"line":3,"effect":"write","key":"adb6ee673e518214969745dfd6696cac"}',3783780587);
INSERT INTO "events" VALUES(2,22,1.79889069604504799838e+09,'requested','{"request":"q2","key":"step:1.3.2","about":"step","message":"Run send(text=''two'')?","step":"1.3.2","details":{"untrusted":{},"routine":false}}',4164967607);
INSERT INTO "events" VALUES(2,23,1.79889069604536390306e+09,'run_waiting','{}',3316298911);
CREATE TABLE inbox (
            run INTEGER NOT NULL, key TEXT NOT NULL, time REAL NOT NULL, kind TEXT NOT NULL, data TEXT NOT NULL,
            checksum INTEGER NOT NULL, UNIQUE (run, key));
CREATE TABLE notes (
            number INTEGER PRIMARY KEY, kind TEXT NOT NULL, name BLOB NOT NULL, version INTEGER NOT NULL,
            updated REAL NOT NULL, data TEXT NOT NULL, words TEXT, run TEXT, UNIQUE (kind, name));
CREATE TABLE runs (
            number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, goal TEXT NOT NULL, status TEXT NOT NULL,
            started REAL NOT NULL, updated REAL NOT NULL, seq INTEGER NOT NULL,
            token TEXT, owner TEXT, expires REAL, title TEXT, key TEXT, asking INTEGER NOT NULL DEFAULT 0);
INSERT INTO "runs" VALUES(1,'a9487484d020','A finished run','done',1.79889069601273727423e+09,1.79889069603441500663e+09,20,NULL,NULL,1.79889072603441238398e+09,NULL,NULL,0);
INSERT INTO "runs" VALUES(2,'432017bf01e9','A waiting run','waiting',1.79889069603509902956e+09,1.79889069604539179802e+09,23,NULL,NULL,1.79889072604538822171e+09,NULL,NULL,1);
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
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',2);
COMMIT;
