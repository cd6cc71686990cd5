PRAGMA application_id = 1398100549;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE blobs (run INTEGER NOT NULL, hash TEXT NOT NULL, data TEXT NOT NULL, UNIQUE (run, hash));
INSERT INTO "blobs" VALUES(1,'deefec721388b1b89a70a340b0c5a7f8','"page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. "');
INSERT INTO "blobs" VALUES(2,'447a8c5ff36f2eae082bc3acfebd03c9','"page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. "');
INSERT INTO "blobs" VALUES(2,'deefec721388b1b89a70a340b0c5a7f8','"page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. "');
CREATE TABLE events (
            run INTEGER NOT NULL, seq INTEGER NOT NULL, time REAL NOT NULL, kind TEXT NOT NULL, data TEXT NOT NULL,
            checksum INTEGER NOT NULL, PRIMARY KEY (run, seq)) WITHOUT ROWID;
INSERT INTO "events" VALUES(1,1,1.79819854339873790743e+09,'run_started','{"goal":"A finished run","model":"scripted"}',1662880951);
INSERT INTO "events" VALUES(1,2,1.79819854350116491324e+09,'model_asked','{"key":"plan1.0.0.0","role":"planner","model":"scripted"}',472851867);
INSERT INTO "events" VALUES(1,3,1.79819854350622105598e+09,'model_replied','{"key":"plan1.0.0.0","model":"scripted","text":"size = send(page(1))\nshare = size / 0\nanswer({''size'': size, ''share'': (share, datetime.date(2030, 1, 1))})","input_tokens":812,"output_tokens":26}',3265813460);
INSERT INTO "events" VALUES(1,4,1.798198543509155035e+09,'tools_noted','{"tools":[{"name":"page","spelling":"page","parameters":{"type":"object","properties":{"number":{"type":"integer"}},"required":["number"],"additionalProperties":false},"by_name":[],"effect":"read","untrusted":false,"fingerprint":"4c7d9d1d2636"},{"name":"send","spelling":"send","parameters":{"type":"object","properties":{"text":{"type":"string"}},"required":["text"],"additionalProperties":false},"by_name":[],"effect":"write","untrusted":false,"fingerprint":"8fff092b9a8a"}]}',3172153665);
INSERT INTO "events" VALUES(1,5,1.7981985435095050335e+09,'plan_accepted','{"number":1,"text":"size = send(page(1))\nshare = size / 0\nanswer({''size'': size, ''share'': (share, datetime.date(2030, 1, 1))})\n","author":"plan"}',4246749470);
INSERT INTO "events" VALUES(1,6,1.79819854351566410068e+09,'step_started','{"step":"1.1","tool":"page","arguments":{"number":1},"plan":1,"line":1}',3825542757);
INSERT INTO "events" VALUES(1,7,1.79819854352225708959e+09,'step_finished','{"step":"1.1","result":{"$":"blob","v":"deefec721388b1b89a70a340b0c5a7f8"}}',1688600154);
INSERT INTO "events" VALUES(1,8,1798198543.52324,'step_reached','{"step":"1.1.2","tool":"send","arguments":{"text":{"$":"blob","v":"deefec721388b1b89a70a340b0c5a7f8"}},"plan":1,"line":1,"effect":"write","key":"302ecd14e0f10f728485ab08dc935f69"}',3130784193);
INSERT INTO "events" VALUES(1,9,1.79819854352360510821e+09,'requested','{"request":"q1","key":"step:1.1.2","about":"step","message":"Run send(text=''page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. ''... (1,200 characters))?","step":"1.1.2","details":{"untrusted":{}}}',1337280082);
INSERT INTO "events" VALUES(1,10,1.79819854352427697182e+09,'run_waiting','{}',3316298911);
INSERT INTO "events" VALUES(1,11,1798198543.53598,'decided','{"request":"q1","decision":"approve","by":"ops"}',1681780984);
INSERT INTO "events" VALUES(1,12,1.79819854354779911035e+09,'run_resumed','{}',591556759);
INSERT INTO "events" VALUES(1,13,1.79819854355513906478e+09,'step_started','{"step":"1.1.2","tool":"send","arguments":{"text":{"$":"blob","v":"deefec721388b1b89a70a340b0c5a7f8"}},"plan":1,"line":1,"effect":"write","key":"302ecd14e0f10f728485ab08dc935f69"}',1242468472);
INSERT INTO "events" VALUES(1,14,1.79819854356223607066e+09,'step_finished','{"step":"1.1.2","result":1200}',3805389173);
INSERT INTO "events" VALUES(1,15,1.79819854356338810919e+09,'plan_ended','{"number":1,"ending":"failed","reason":"line 2: ZeroDivisionError: division by zero","place":{"plan":1,"line":2,"column":0,"iteration":""},"may_patch":true,"cause":"expression","progress":true}',2060307615);
INSERT INTO "events" VALUES(1,16,1.79819854356499791146e+09,'model_asked','{"key":"plan2.0.0.0","role":"planner","model":"scripted"}',602168078);
INSERT INTO "events" VALUES(1,17,1.79819854356540894508e+09,'model_replied','{"key":"plan2.0.0.0","model":"scripted","text":"share = 0.5\ncarry_on()","input_tokens":1288,"output_tokens":5}',605800856);
INSERT INTO "events" VALUES(1,18,1.79819854357479095457e+09,'plan_accepted','{"number":2,"text":"share = 0.5\ncarry_on()\n","author":"plan","patches":{"plan":1,"line":2,"column":0,"iteration":""}}',177828874);
INSERT INTO "events" VALUES(1,19,1.7981985435773220062e+09,'plan_ended','{"number":2,"ending":"answer","answer":{"size":1200,"share":{"$":"tuple","v":[0.5,{"$":"date","v":"2030-01-01"}]}}}',3899713098);
INSERT INTO "events" VALUES(1,20,1.79819854357766103743e+09,'run_finished','{"status":"done","answer":{"size":1200,"share":{"$":"tuple","v":[0.5,{"$":"date","v":"2030-01-01"}]}}}',3530119819);
INSERT INTO "events" VALUES(2,1,1798198543.58578,'run_started','{"goal":"A waiting run","model":"scripted"}',2365740505);
INSERT INTO "events" VALUES(2,2,1.79819854358709907537e+09,'model_asked','{"key":"plan1.0.0.0","role":"planner","model":"scripted"}',472851867);
INSERT INTO "events" VALUES(2,3,1.79819854358750104905e+09,'model_replied','{"key":"plan1.0.0.0","model":"scripted","text":"first = send(''one'')\nsizes = [len(page(n)) for n in range(2)]\nanswer([first, sizes, send(think(''Say two''))])","input_tokens":811,"output_tokens":26}',3641230914);
INSERT INTO "events" VALUES(2,4,1798198543.59534,'tools_noted','{"tools":[{"name":"page","spelling":"page","parameters":{"type":"object","properties":{"number":{"type":"integer"}},"required":["number"],"additionalProperties":false},"by_name":[],"effect":"read","untrusted":false,"fingerprint":"4c7d9d1d2636"},{"name":"send","spelling":"send","parameters":{"type":"object","properties":{"text":{"type":"string"}},"required":["text"],"additionalProperties":false},"by_name":[],"effect":"write","untrusted":false,"fingerprint":"8fff092b9a8a"}]}',3172153665);
INSERT INTO "events" VALUES(2,5,1.79819854359573888776e+09,'plan_accepted','{"number":1,"text":"first = send(''one'')\nsizes = [len(page(n)) for n in range(2)]\nanswer([first, sizes, send(think(''Say two''))])\n","author":"plan"}',2417731027);
INSERT INTO "events" VALUES(2,6,1.79819854359749293332e+09,'step_reached','{"step":"1.1","tool":"send","arguments":{"text":"one"},"plan":1,"line":1,"effect":"write","key":"872315090e2f102bc7999f0d799851d5"}',4253191676);
INSERT INTO "events" VALUES(2,7,1.79819854359774088862e+09,'requested','{"request":"q1","key":"step:1.1","about":"step","message":"Run send(text=''one'')?","step":"1.1","details":{"untrusted":{}}}',190033711);
INSERT INTO "events" VALUES(2,8,1.79819854360215497014e+09,'step_started','{"step":"1.3","tool":"think","arguments":{"instruction":"Say two"},"plan":1,"line":3,"effect":"built-in"}',81284233);
INSERT INTO "events" VALUES(2,9,1.79819854360288500783e+09,'model_asked','{"key":"1.3>think0","role":"executor","model":"scripted"}',1675914185);
INSERT INTO "events" VALUES(2,10,1.79819854360319495204e+09,'model_replied','{"key":"1.3>think0","model":"scripted","text":"two","input_tokens":49}',1900679601);
INSERT INTO "events" VALUES(2,11,1.7981985436060049534e+09,'step_finished','{"step":"1.3","result":"two"}',2371443254);
INSERT INTO "events" VALUES(2,12,1.79819854360680890081e+09,'run_waiting','{}',3316298911);
INSERT INTO "events" VALUES(2,13,1.79819854360978603367e+09,'decided','{"request":"q1","decision":"approve","by":"ops"}',1681780984);
INSERT INTO "events" VALUES(2,14,1798198543.61823,'run_resumed','{}',591556759);
INSERT INTO "events" VALUES(2,15,1.79819854362111711506e+09,'step_started','{"step":"1.1","tool":"send","arguments":{"text":"one"},"plan":1,"line":1,"effect":"write","key":"872315090e2f102bc7999f0d799851d5"}',2352692886);
INSERT INTO "events" VALUES(2,16,1798198543.63045,'step_finished','{"step":"1.1","result":3}',255588713);
INSERT INTO "events" VALUES(2,17,1.7981985436312849522e+09,'step_started','{"step":"1.2/0","tool":"page","arguments":{"number":0},"plan":1,"line":2}',854216944);
INSERT INTO "events" VALUES(2,18,1.79819854363386106492e+09,'step_finished','{"step":"1.2/0","result":{"$":"blob","v":"447a8c5ff36f2eae082bc3acfebd03c9"}}',421305787);
INSERT INTO "events" VALUES(2,19,1.79819854363448405269e+09,'step_started','{"step":"1.2/1","tool":"page","arguments":{"number":1},"plan":1,"line":2}',1742953953);
INSERT INTO "events" VALUES(2,20,1.79819854363484597208e+09,'step_finished','{"step":"1.2/1","result":{"$":"blob","v":"deefec721388b1b89a70a340b0c5a7f8"}}',3792481174);
INSERT INTO "events" VALUES(2,21,1798198543.6354,'step_reached','{"step":"1.3.2","tool":"send","arguments":{"text":"two"},"plan":1,"line":3,"effect":"write","key":"15132293b700a8d7827a4cdb72fd18f9"}',686936072);
INSERT INTO "events" VALUES(2,22,1.79819854363565611839e+09,'requested','{"request":"q2","key":"step:1.3.2","about":"step","message":"Run send(text=''two'')?","step":"1.3.2","details":{"untrusted":{}}}',696469592);
INSERT INTO "events" VALUES(2,23,1.79819854363630390165e+09,'run_waiting','{}',3316298911);
CREATE TABLE inbox (
            run INTEGER NOT NULL, key TEXT NOT NULL, time REAL NOT NULL, kind TEXT NOT NULL, data TEXT NOT NULL,
            checksum INTEGER NOT NULL, UNIQUE (run, key));
CREATE TABLE notes (
            kind TEXT NOT NULL, name BLOB NOT NULL, version INTEGER NOT NULL, updated REAL NOT NULL, data TEXT NOT NULL,
            UNIQUE (kind, name));
CREATE TABLE runs (
            number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, goal TEXT NOT NULL, status TEXT NOT NULL,
            started REAL NOT NULL, updated REAL NOT NULL, seq INTEGER NOT NULL,
            token TEXT, owner TEXT, expires REAL, title TEXT, key TEXT, asking INTEGER NOT NULL DEFAULT 0);
INSERT INTO "runs" VALUES(1,'2367affc657c','A finished run','done',1.79819854345443058013e+09,1798198543.5778,20,NULL,NULL,1.79819857357778954505e+09,NULL,NULL,0);
INSERT INTO "runs" VALUES(2,'102de0796826','A waiting run','waiting',1.79819854358598375321e+09,1.7981985436364469528e+09,23,NULL,NULL,1.79819857363643622401e+09,NULL,NULL,1);
CREATE UNIQUE INDEX runs_by_key ON runs (key) WHERE key IS NOT NULL;
CREATE INDEX runs_asking ON runs (number) WHERE asking = 1;
CREATE INDEX runs_by_status ON runs (status);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',2);
COMMIT;
